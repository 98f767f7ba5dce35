//! Passes a run's progress on to the caller's hook.

use goldeye_io::progress::{Progress, Task, Unit};
use goldeye_train::{Monitor, Validation};

pub(crate) struct ProgressMonitor<'a> {
    hook: &'a dyn Progress,
    current: Option<Current<'a>>,
    is_stopped: bool,
}

struct Current<'a> {
    name: String,
    done: u64,
    task: Box<dyn Task + 'a>,
}

impl<'a> ProgressMonitor<'a> {
    pub fn new(hook: &'a dyn Progress) -> Self {
        Self { hook, current: None, is_stopped: false }
    }
}

impl Monitor for ProgressMonitor<'_> {
    fn progress(
        &mut self,
        &goldeye_train::Progress { task: name, done, total, loss }: &goldeye_train::Progress,
    ) {
        self.current.take_if(|current| current.name != name || done < current.done);
        let unit = Unit::Items(if loss.is_some() { "batches" } else { "samples" });
        let begin = || Current { name: name.into(), done: 0, task: self.hook.task(name, Some(total), unit) };
        let current = self.current.get_or_insert_with(begin);
        self.is_stopped |= current.task.advance(done - current.done).is_err();
        current.done = done;
    }

    fn validated(&mut self, _: &goldeye_train::Progress, _: Validation, _: bool) {}

    fn wants_stop(&mut self) -> bool {
        self.is_stopped
    }

    fn wants_checkpoint(&mut self) -> bool {
        false
    }

    fn save(&mut self, _: &[u8]) -> goldeye_train::Result<()> {
        Ok(())
    }
}

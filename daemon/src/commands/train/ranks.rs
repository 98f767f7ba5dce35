//! The processes of a data-parallel run.

use anyhow::Result;
use goldeye_train::Ranks;

/// How many processes `mpirun` or `srun` started, if one of them started this one.
fn launched() -> Option<usize> {
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// Runs `work` as one of the ranks, or alone.
#[cfg(not(feature = "mpi"))]
pub fn run(work: impl FnOnce(&dyn Ranks) -> Result<()>) -> Result<()> {
    let processes = launched().unwrap_or(1);
    anyhow::ensure!(
        processes == 1,
        "{processes} processes would each train alone; build with `--features mpi`"
    );
    work(&goldeye_train::Alone)
}

/// Runs `work` as one of the ranks, or alone.
#[cfg(feature = "mpi")]
pub fn run(work: impl FnOnce(&dyn Ranks) -> Result<()>) -> Result<()> {
    use anyhow::{Context, ensure};
    use mpi::collective::SystemOperation;
    use mpi::topology::SimpleCommunicator;
    use mpi::traits::*;

    struct World(SimpleCommunicator);

    impl Ranks for World {
        fn rank(&self) -> usize {
            self.0.rank() as usize
        }

        fn size(&self) -> usize {
            self.0.size() as usize
        }

        fn sum(&self, values: &mut [f64]) {
            let own = values.to_vec();
            self.0.all_reduce_into(&own[..], values, SystemOperation::sum());
        }
    }

    let Some(processes) = launched().filter(|&processes| processes > 1) else {
        return work(&goldeye_train::Alone);
    };
    let (universe, _) =
        mpi::initialize_with_threading(mpi::Threading::Funneled).context("cannot start MPI")?;
    let world = World(universe.world());
    ensure!(
        world.size() == processes,
        "{processes} processes were started, but MPI joined {}; try `srun --mpi=pmix`",
        world.size()
    );
    // Finalising waits for all ranks, so one that fails alone must leave without it, which ends the others.
    work(&world).inspect_err(|_| std::mem::forget(universe))
}

//! A study's results as CSV, and as tables for the terminal and the report.

use std::fmt::Write;

use goldeye_report::Table;

use super::plan::{Scores, Study, Test};
use crate::curve;
use crate::waves::Setup;

pub const FILES: [&str; 2] = ["study.csv", "curves.csv"];

pub fn name(bench: &Setup) -> String {
    format!("fraction {}, {} cm", bench.ballistic, bench.camera_cm)
}

pub fn files(study: &Study) -> [(String, String); 2] {
    let has_linear =
        study.trials.iter().flat_map(|trial| &trial.scores).any(|scores| scores.linear_pcc.is_some());
    let mut scores =
        String::from("test,ballistic,camera_cm,shift_um,pcc,pcc_error,ssim,mse,mean_image_pcc,simulated");
    scores += if has_linear { ",linear_pcc\n" } else { "\n" };
    for trial in &study.trials {
        let test = trial.test.numeral();
        let Setup { ballistic, camera_cm, .. } = trial.bench;
        for (shift, Scores { pcc, pcc_error, ssim, mse, linear_pcc, .. }) in
            study.plan.shifts_um.iter().zip(&trial.scores)
        {
            let linear =
                linear_pcc.map_or(if has_linear { "," } else { "" }.into(), |pcc| format!(",{pcc:.4}"));
            let _ = writeln!(
                scores,
                "{test},{ballistic},{camera_cm},{shift},{pcc:.4},{pcc_error:.4},{ssim:.4},{mse:.5},{:.4},true{linear}",
                study.mean_image_pcc
            );
        }
    }
    let mut curves = String::from("ballistic,camera_cm,shift_um,correlation,simulated\n");
    for (Setup { ballistic, camera_cm, .. }, found) in &study.curves {
        for [shift, correlation] in curve::points(found, None) {
            let _ = writeln!(curves, "{ballistic},{camera_cm},{shift},{correlation:.4},true");
        }
    }
    [(FILES[0].into(), scores), (FILES[1].into(), curves)]
}

/// The PCC of each network at each shift, and below it that of the linear inverse.
pub fn scores(study: &Study) -> Table {
    let shifts = study.plan.shifts_um.iter().map(|shift| format!("{shift} µm"));
    let mut table = Table::new(["PCC".to_owned()].into_iter().chain(shifts));
    for test in Test::BOTH {
        for trial in study.trials.iter().filter(|trial| trial.test == test) {
            let cells =
                trial.scores.iter().map(|scores| format!("{:.3}\n±{:.3}", scores.pcc, scores.pcc_error));
            table.row([format!("{test}, {}", name(&trial.bench))].into_iter().chain(cells));
            let linear = trial.scores.iter().map(|scores| scores.linear_pcc.map(|pcc| format!("{pcc:.3}")));
            if let Some(cells) = linear.collect::<Option<Vec<_>>>() {
                table.row(["its linear baseline".to_owned()].into_iter().chain(cells));
            }
        }
    }
    table
}

/// What `correlate` makes of each bench's point source.
pub fn curves(study: &Study) -> Table {
    let mut table =
        Table::new(["Point source", "grain (µm)", "tail", "fraction squared", "estimated fraction"]);
    for (bench, found) in &study.curves {
        let cells = [
            Some(name(bench)),
            found.grain_um.map(|grain| format!("{grain:.1}")),
            found.tail.as_ref().map(|tail| format!("{:.3}", tail.correlation)),
            Some(format!("{:.2}", bench.ballistic.powi(2))),
            curve::ballistic(found),
        ];
        table.row(cells.map(|cell| cell.unwrap_or("none".into())));
    }
    table
}

impl Study {
    /// The scores and the correlations, as tables for a terminal.
    pub fn text(&self) -> String {
        format!(
            "Simulated. The mean image scores a PCC of {:.3}.\n\n{}\n{}",
            self.mean_image_pcc,
            scores(self).text(),
            curves(self).text()
        )
    }
}

//! A preset network, with the widths that a user asks for.

use goldeye_model::{Architecture, Network};

use crate::error::{Result, require};

const USUAL_PRESET: &str = "pursuit";

/// Each field that is left out or empty keeps the preset's value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkOptions {
    /// By default `pursuit`.
    pub preset: Option<String>,
    /// Multiplies the width of every layer.
    pub width: Option<f32>,
    pub tracker_widths: Vec<usize>,
    pub image_widths: Vec<usize>,
    pub components: Option<usize>,
    pub non_spiking: bool,
}

impl NetworkOptions {
    /// The network before any change. Training takes its defaults from it.
    pub fn preset(&self) -> Result<Network> {
        Ok(Network::preset(self.preset.as_deref().unwrap_or(USUAL_PRESET))?)
    }

    pub fn network(&self) -> Result<Network> {
        let mut network = self.preset()?;
        network.spiking = !self.non_spiking;
        match &mut network.architecture {
            Architecture::Pursuit(pursuit) => {
                for (widths, given) in
                    [(&mut pursuit.tracker, &self.tracker_widths), (&mut pursuit.decoder, &self.image_widths)]
                {
                    if !given.is_empty() {
                        widths.clone_from(given);
                    }
                }
                pursuit.components = self.components.unwrap_or(pursuit.components);
            }
            Architecture::Paper(paper) => {
                require!(Options, self.components.is_none(), "--components applies only to pursuit");
                replace("--tracker-widths", &mut paper.tracker, &self.tracker_widths)?;
                let mut both = [paper.coarse, paper.refine];
                replace("--image-widths", both.as_flattened_mut(), &self.image_widths)?;
                [paper.coarse, paper.refine] = both;
            }
        }
        if let Some(factor) = self.width {
            require!(Options, factor > 0.0 && factor.is_finite(), "--width must be above 0, not {factor}");
            network.widen(factor);
        }
        Ok(network)
    }
}

fn replace(name: &str, widths: &mut [usize], given: &[usize]) -> Result<()> {
    if !given.is_empty() {
        require!(
            Options,
            given.len() == widths.len(),
            "{name} takes {} widths for this network, not {}",
            widths.len(),
            given.len()
        );
        widths.copy_from_slice(given);
    }
    Ok(())
}

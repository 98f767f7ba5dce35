//! A network's description, from which Python builds it in other frameworks.

use goldeye_model::net::{
    ALPHA, BETA, Graph, Layer, LayerInput, Module, NORM_EPSILON, POSITION_UNIT, Shape, Source, THRESHOLD,
};
use serde_json::{Value, json};

pub fn describe(graph: &Graph) -> Value {
    json!({
        "beta": BETA,
        "threshold": THRESHOLD,
        "alpha": ALPHA,
        "norm_epsilon": NORM_EPSILON,
        "position_unit": POSITION_UNIT,
        "modules": graph.modules.iter().map(module).collect::<Vec<_>>(),
    })
}

pub fn channels_first(Shape { height, width, channels }: Shape) -> [usize; 3] {
    [channels, height, width]
}

fn module(module: &Module) -> Value {
    let layer = |layer: &Layer| {
        let source = |source: &Source| {
            let via = match source.input {
                LayerInput::Module | LayerInput::Same(_) => "same",
                LayerInput::Pooled(_) => "pooled",
                LayerInput::Doubled(_) => "doubled",
            };
            json!({ "layer": source.input.layer(), "via": via, "shape": channels_first(source.shape) })
        };
        json!({
            "name": layer.name,
            "shape": channels_first(layer.shape),
            "convolves": layer.convolves,
            "sources": layer.sources.iter().map(source).collect::<Vec<_>>(),
            "normalised": layer.norm.is_some(),
            "filtered": layer.filtered,
            "residual": layer.residual,
            "activation": format!("{:?}", layer.activation),
        })
    };
    let layers: Vec<_> = module.layers.iter().map(layer).collect();
    json!({ "name": module.name, "layers": layers, "output": module.output, "decay": module.decay })
}

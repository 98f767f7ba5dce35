//! Rows of any serialisable type as a dict of NumPy columns, so that a new field needs no code here.

use std::collections::BTreeMap;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::Serialize;
use serde_json::Value;

/// Its first value gives a column its type. One that has gaps is of floats, with NaN in them.
enum Column {
    Flags(Vec<bool>),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<String>),
}

#[derive(Default)]
pub struct Table {
    columns: BTreeMap<String, Column>,
    rows: usize,
}

fn text(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        Value::Array(words) => words.into_iter().map(text).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

impl Column {
    fn for_values_like(value: &Value) -> Self {
        match value {
            Value::Bool(_) => Self::Flags(vec![]),
            Value::Number(number) if number.is_i64() => Self::Integers(vec![]),
            Value::Number(_) | Value::Null => Self::Floats(vec![]),
            _ => Self::Texts(vec![]),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Flags(values) => values.len(),
            Self::Integers(values) => values.len(),
            Self::Floats(values) => values.len(),
            Self::Texts(values) => values.len(),
        }
    }

    fn push(&mut self, value: Value) {
        let float = value.as_f64().or(value.as_bool().map(f64::from)).unwrap_or(f64::NAN);
        match (&mut *self, value.as_bool(), value.as_i64()) {
            (Self::Flags(values), Some(flag), _) => values.push(flag),
            (Self::Integers(values), _, Some(integer)) => values.push(integer),
            (Self::Floats(values), ..) => values.push(float),
            (Self::Texts(values), ..) => values.push(text(value)),
            (Self::Flags(values), ..) => {
                *self = Self::Floats(values.iter().map(|&flag| flag.into()).chain([float]).collect())
            }
            (Self::Integers(values), ..) => {
                *self = Self::Floats(values.iter().map(|&integer| integer as f64).chain([float]).collect())
            }
        }
    }

    fn pad(&mut self, rows: usize) {
        (self.len()..rows).for_each(|_| self.push(Value::Null));
    }
}

impl Table {
    pub fn push(&mut self, row: &impl Serialize) {
        let Ok(Value::Object(fields)) = serde_json::to_value(row) else { unreachable!("a row is a struct") };
        for (name, value) in fields {
            let column = self.columns.entry(name).or_insert_with(|| Column::for_values_like(&value));
            column.pad(self.rows);
            column.push(value);
        }
        self.rows += 1;
    }

    pub fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let dict = PyDict::new(py);
        for (name, mut column) in self.columns {
            column.pad(self.rows);
            match column {
                Column::Flags(values) => dict.set_item(name, values.into_pyarray(py))?,
                Column::Integers(values) => dict.set_item(name, values.into_pyarray(py))?,
                Column::Floats(values) => dict.set_item(name, values.into_pyarray(py))?,
                Column::Texts(values) => {
                    dict.set_item(name, py.import("numpy")?.call_method1("array", (values,))?)?
                }
            }
        }
        Ok(dict)
    }
}

impl<T: Serialize> FromIterator<T> for Table {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let mut table = Self::default();
        rows.into_iter().for_each(|row| table.push(&row));
        table
    }
}

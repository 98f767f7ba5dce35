//! Generates the dashboard's types, and fails if the file in the tree is stale.

use std::collections::BTreeMap;
use std::fs;

use ts_rs::{Config, TS, TypeVisitor};

use crate::{Message, PlayerOrder, PlayerReport, Swap};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../daemon/web/protocol.d.ts");
const UPDATE: &str = "GOLDEYE_UPDATE=1 cargo test --workspace typescript";

/// The declarations of the visited types and of all that they hold, by name.
struct Declarations {
    config: Config,
    by_name: BTreeMap<String, String>,
}

impl TypeVisitor for Declarations {
    fn visit<T: TS + 'static + ?Sized>(&mut self) {
        // Numbers, strings and containers need no declaration, and so have no path.
        if T::output_path().is_none() {
            return;
        }
        let text = T::docs().unwrap_or_default() + &T::decl(&self.config);
        if self.by_name.insert(T::name(&self.config), text).is_none() {
            T::visit_dependencies(self);
        }
    }
}

#[test]
fn the_dashboards_types_are_current() {
    // `JSON.parse` gives no `bigint`.
    let config = Config::new().with_large_int("number");
    let mut declarations = Declarations { config, by_name: BTreeMap::new() };
    declarations.visit::<Message>();
    declarations.visit::<Swap>();
    declarations.visit::<crate::Teach>();
    declarations.visit::<crate::Example>();
    declarations.visit::<PlayerReport>();
    declarations.visit::<PlayerOrder>();
    let mut text = format!("// Generated from proto/ by `{UPDATE}`.\n");
    for declaration in declarations.by_name.values() {
        // ts-rs spreads even a short comment over three lines.
        let declaration = declaration.replace("/**\n *", "/**").replace("\n */", " */");
        text += "\n";
        text.extend(declaration.lines().map(|line| format!("{}\n", line.trim_end())));
    }
    if std::env::var_os("GOLDEYE_UPDATE").is_some() {
        fs::write(FILE, &text).unwrap();
    }
    assert!(fs::read_to_string(FILE).unwrap() == text, "daemon/web/protocol.d.ts is stale; run `{UPDATE}`");
}

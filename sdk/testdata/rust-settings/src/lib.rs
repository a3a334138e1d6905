//! Reads its settings and the spec as parsed values, as its twin in C does.
#![forbid(unsafe_code)]

use berth::*;

#[derive(Default)]
struct Echo(Value);

impl Plugin for Echo {
    const MANIFEST: Manifest = Manifest { shortlist: 1, ..Manifest::named("echo") };
}

berth::export!(Echo: settings, pick);

fn spell(value: &Value) -> String {
    match value {
        Value::Null => "null ".into(),
        Value::Bool(value) => format!("{value} "),
        Value::Number(number) => format!("{} ", 10.0 * number),
        Value::Text(text) => format!("{text} "),
        Value::List(items) => format!("[ {}] ", items.iter().map(spell).collect::<String>()),
        Value::Object(entries) => format!("{{ {}}} ", entries.iter().map(|(key, value)| format!("{key} {}", spell(value))).collect::<String>()),
    }
}

impl Settings for Echo {
    fn settings(&mut self, settings: &Value) -> Result {
        self.0 = settings.clone();
        Ok(())
    }

    fn shortlist(&self) -> Option<u32> {
        self.0["best"].number().map(|best| best as u32)
    }
}

impl Picker for Echo {
    fn pick(&mut self, b: &Batch, _: &mut Picks) -> Result {
        Err(Error::Refuse(format!("{} {}{}{}", b.len(), spell(&self.0["name"]), spell(&b.spec_value("value")), spell(&b.spec_value("none")))))
    }
}

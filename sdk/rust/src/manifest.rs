/// A plugin's promise about what its results depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Only on the request and that candidate: not on the time, random numbers,
    /// the request's id, a domain or the rest of the batch.
    Pure,
    /// On no earlier call.
    Stateless,
    /// It remembers earlier calls, and has one instance.
    Stateful,
}

/// The host's way to bring raw scores into 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Normalize {
    /// `(x − min) / (max − min)`; 1 if all are equal.
    MinMax,
    /// `x / max`; 0 if `max ≤ 0`.
    Max,
}

/// Describes a plugin. Fill in the rest with `..Manifest::named("…")`, as it may gain fields.
#[derive(Debug, Clone, Copy)]
pub struct Manifest {
    /// The plugin's name.
    pub name: &'static str,
    /// Its version.
    pub version: &'static str,
    /// One line.
    pub description: &'static str,
    /// What its results depend on.
    pub class: Class,
    /// The scores that map to 0 and to 1.
    pub range: (f64, f64),
    /// Asks the host to normalize.
    pub normalize: Option<Normalize>,
    /// A scorer's default weight.
    pub weight: f64,
    /// Makes the promise of [`Class::Pure`] for the filter's verdicts, and for whether the allocator refuses.
    pub pure_filter: bool,
    /// Says that the picker places all roles of a request in one call.
    pub roles: bool,
    /// Says that the allocator gives each member what `spec.devices` asks for, from numbered resources such as `gpu/0`.
    pub devices: bool,
    /// If above 0, the picker chooses among only so many candidates, those with the highest totals. The host then passes it just those.
    pub shortlist: u32,
    /// Says that the normalize hook works out each score from the raw score and the batch's lowest and highest alone.
    pub normalize_by_bounds: bool,
    /// Says that the filter and the scorer abstain for a request that has none of [`SPEC_KEYS`](crate::Plugin::SPEC_KEYS).
    pub needs_spec: bool,
}

impl Manifest {
    /// A stateless plugin with the range 0 to 1, and weight 1.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            version: "",
            description: "",
            class: Class::Stateless,
            range: (0.0, 1.0),
            normalize: None,
            weight: 1.0,
            pure_filter: false,
            roles: false,
            devices: false,
            shortlist: 0,
            normalize_by_bounds: false,
            needs_spec: false,
        }
    }

    #[cfg(target_arch = "wasm32")]
    pub(crate) fn to_json(self, hooks: &[&str], spec_keys: Option<&[&str]>, config_keys: Option<&[&str]>) -> String {
        let class = match self.class {
            Class::Pure => "pure",
            Class::Stateless => "stateless",
            Class::Stateful => "stateful",
        };
        let normalize = match self.normalize {
            None => "",
            Some(Normalize::MinMax) => "min-max",
            Some(Normalize::Max) => "max",
        };
        let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
        let listed = |keys: Option<&[&str]>| match keys {
            None => "null".to_string(),
            Some(keys) => format!("[{}]", keys.iter().map(|key| format!("\"{}\"", escaped(key))).collect::<Vec<_>>().join(",")),
        };
        format!(
            r#"{{"abi":1,"name":"{}","version":"{}","description":"{}","hooks":{hooks:?},"class":"{class}","range":[{},{}],"normalize":"{normalize}","weight":{},"pure_filter":{},"roles":{},"devices":{},"shortlist":{},"normalize_by_bounds":{},"needs_spec":{},"spec_keys":{},"config_keys":{}}}"#,
            escaped(self.name),
            escaped(self.version),
            escaped(self.description),
            self.range.0,
            self.range.1,
            self.weight,
            self.pure_filter,
            self.roles,
            self.devices,
            self.shortlist,
            self.normalize_by_bounds,
            self.needs_spec,
            listed(spec_keys),
            listed(config_keys),
        )
    }
}

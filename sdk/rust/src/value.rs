use std::ops::Index;

/// A JSON value that the host has parsed: the settings, or one key of a request's spec.
///
/// Indexing by a key gives [`Value::Null`] if there is no such key, so a path can be followed in one go:
///
/// ```
/// use berth::Value;
///
/// let settings = Value::object([("limits", Value::object([("load", Value::Number(0.5))]))]);
/// assert_eq!(settings["limits"]["load"].number(), Some(0.5));
/// assert_eq!(settings["limit"]["load"].number(), None);
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// Infinite if it is out of range. A whole number is exact up to 2⁵³.
    Number(f64),
    Text(String),
    List(Vec<Value>),
    /// The entries, as they were written.
    Object(Vec<(String, Value)>),
}

impl Value {
    /// Makes an object, for a test.
    pub fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::Object(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// The value, if it is true or false.
    pub fn bool(&self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(*value),
            _ => None,
        }
    }

    /// The value, if it is a number.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(value) => Some(*value),
            _ => None,
        }
    }

    /// The value, if it is a string.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(value) => Some(value),
            _ => None,
        }
    }

    /// The items of a list. Any other value has none.
    pub fn items(&self) -> &[Value] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The entries of an object. Any other value has none.
    pub fn entries(&self) -> &[(String, Value)] {
        match self {
            Self::Object(entries) => entries,
            _ => &[],
        }
    }

    /// Takes the first value off what the import `parse` has written.
    #[cfg(target_arch = "wasm32")]
    pub(crate) fn take(data: &mut &[u8]) -> Self {
        let word = |at: usize| u32::from_le_bytes([data[at], data[at + 1], data[at + 2], data[at + 3]]);
        let (kind, size) = (word(0), word(4) as usize);
        let mut content;
        (content, *data) = data[16..].split_at(size);
        let mut next = || (!content.is_empty()).then(|| Self::take(&mut content));
        match kind {
            1 | 2 => Self::Bool(kind == 2),
            3 => Self::Number(f64::from_le_bytes(content.try_into().expect("a number has eight bytes"))),
            4 => Self::Text(String::from_utf8_lossy(content).into()),
            5 => Self::List(std::iter::from_fn(next).collect()),
            6 => Self::Object(std::iter::from_fn(|| Some((next()?.text()?.into(), next()?))).collect()),
            _ => Self::Null,
        }
    }
}

impl Index<&str> for Value {
    type Output = Value;

    /// Of a key that is written twice, the last counts.
    fn index(&self, key: &str) -> &Value {
        static NULL: Value = Value::Null;
        self.entries().iter().rfind(|(name, _)| name == key).map_or(&NULL, |(_, value)| value)
    }
}

use std::time::{Duration, SystemTime};

use crate::Value;

/// The code of a candidate that lacks a label.
pub const MISSING: u32 = 0;

// The numbers are those of the ABI.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Column {
    Capacity = 1,
    Taken,
    ExactCapacity,
    ExactTaken,
    Metric,
    Label,
    LabelOrder,
    Id,
    IdOrder,
    Set,
    Serial,
    Room,
    Total,
    #[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
    Score,
    Affected,
    Free,
    RoleRoom,
    RoleTotal,
    RoomBesideLeader,
}

#[derive(Clone, Copy)]
#[repr(u32)]
#[cfg_attr(not(target_arch = "wasm32"), allow(dead_code))]
pub(crate) enum Field {
    Id = 1,
    Count,
    Demands,
    Demand,
    Label,
    Spec,
    Time,
    Seed,
    Resources,
    Config,
    Cause,
    Roles,
    Needs,
    WithFull,
    RoomMayGrow,
}

/// The host, or a test's stand-in for it.
pub(crate) trait Source {
    fn floats(&self, column: Column, name: &str) -> Vec<f64>;
    fn integers(&self, column: Column, name: &str) -> Vec<i64>;
    fn codes(&self, column: Column, name: &str) -> Vec<u32>;
    fn members(&self, query: MemberQuery) -> Vec<u32>;
    fn code(&self, column: Column, name: &str, text: &str) -> Option<u32>;
    fn text(&self, column: Column, name: &str, code: u32) -> Option<String>;
    fn field(&self, field: Field, name: &str) -> Option<Vec<u8>>;
    #[cfg(not(target_arch = "wasm32"))]
    fn spec_value(&self, key: &str) -> Value;
}

/// What one member takes of one resource.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Demand {
    /// The resource's name.
    pub resource: String,
    /// The amount, in thousandths.
    pub milli: i64,
}

impl Demand {
    /// The amount, in units.
    pub fn units(&self) -> f64 {
        self.milli as f64 / 1000.0
    }
}

/// The members of a request that are alike.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Role {
    /// The role's name.
    pub name: String,
    /// The number of its members.
    pub count: u32,
}

/// Which members to count. The default counts all on the candidate itself.
#[derive(Debug, Clone, Copy, Default)]
pub struct MemberQuery<'a> {
    /// Counts over all candidates that share this label's value.
    pub over: Option<&'a str>,
    /// Counts only members whose request had this label with this value.
    pub label: Option<(&'a str, &'a str)>,
}

/// The candidates of one call, and the request. Each column has an element for
/// each candidate, and is fetched when it is asked for.
pub struct Batch<'a> {
    pub(crate) source: &'a dyn Source,
    pub(crate) n: usize,
}

impl<'a> Batch<'a> {
    /// The number of candidates, which is at least 1.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.n
    }

    /// How much of a resource each has; 0 if it lists none.
    pub fn capacity(&self, resource: &str) -> Vec<f64> {
        self.source.floats(Column::Capacity, resource)
    }

    /// How much of a resource is used or reserved. It may exceed the capacity.
    pub fn taken(&self, resource: &str) -> Vec<f64> {
        self.source.floats(Column::Taken, resource)
    }

    /// The capacity, in exact thousandths.
    pub fn exact_capacity(&self, resource: &str) -> Vec<i64> {
        self.source.integers(Column::ExactCapacity, resource)
    }

    /// What is taken, in exact thousandths.
    pub fn exact_taken(&self, resource: &str) -> Vec<i64> {
        self.source.integers(Column::ExactTaken, resource)
    }

    /// What is free, in thousandths. For a kind such as `gpu` it includes `gpu/0`, `gpu/1` and so on.
    pub fn free(&self, resource: &str) -> Vec<i64> {
        self.source.integers(Column::Free, resource)
    }

    /// A metric: NaN where it is missing or stale.
    pub fn metric(&self, name: &str) -> Vec<f64> {
        self.source.floats(Column::Metric, name)
    }

    /// A label of each candidate.
    pub fn label(&self, key: &'a str) -> Labels<'a> {
        Labels { source: self.source, column: Column::Label, order: Column::LabelOrder, name: key }
    }

    /// The id of each candidate.
    pub fn ids(&self) -> Labels<'a> {
        Labels { source: self.source, column: Column::Id, order: Column::IdOrder, name: "" }
    }

    /// A set of each candidate; a missing set is empty.
    pub fn set(&self, name: &'a str) -> Sets<'a> {
        Sets { source: self.source, name, n: self.n, column: self.source.codes(Column::Set, name) }
    }

    /// For each candidate, a number that no other will ever have.
    pub fn serials(&self) -> Vec<i64> {
        self.source.integers(Column::Serial, "")
    }

    /// Counts the members on each candidate, or in its domain.
    pub fn members(&self, query: MemberQuery) -> Vec<u32> {
        self.source.members(query)
    }

    /// How many members fit on each candidate, which is at least 1.
    pub fn room(&self) -> Vec<u32> {
        self.source.codes(Column::Room, "")
    }

    /// For a picker: each candidate's weighted score, from 0 to 1.
    pub fn totals(&self) -> Vec<f64> {
        self.source.floats(Column::Total, "")
    }

    /// For a filter that has to see the candidates without room too. If this is false,
    /// return at once: the host calls again, with those candidates in the batch.
    pub fn include_full(&self) -> bool {
        self.source.field(Field::WithFull, "").is_none_or(|flag| flag[0] != 0)
    }

    /// For a picker: whether a filter may give more room once some members are placed.
    pub fn room_may_grow(&self) -> bool {
        self.number(Field::RoomMayGrow, "") != 0
    }

    /// For a picker whose manifest has `roles`: those to place together, with the fewest
    /// members first. It is empty in an ordinary call.
    pub fn roles(&self) -> Vec<Role> {
        let list = self.source.field(Field::Roles, "").unwrap_or_default();
        let mut rest = list.as_slice();
        std::iter::from_fn(|| {
            let count = u32::from_le_bytes(take(&mut rest)?);
            Some(Role { name: take_name(&mut rest)?, count })
        })
        .collect()
    }

    /// What each member of a role takes: its demand, and its devices by kind.
    pub fn needs(&self, role: &str) -> Vec<Demand> {
        self.amounts(Field::Needs, role)
    }

    /// How many members of a role fit on each candidate, if no other role is there.
    pub fn room_for(&self, role: &str) -> Vec<u32> {
        self.source.codes(Column::RoleRoom, role)
    }

    /// Each candidate's weighted score for a role.
    pub fn totals_for(&self, role: &str) -> Vec<f64> {
        self.source.floats(Column::RoleTotal, role)
    }

    /// With two roles, of which the first has one member: how many of the second fit beside it.
    pub fn room_beside_leader(&self) -> Vec<u32> {
        self.source.codes(Column::RoomBesideLeader, "")
    }

    /// For `placed` and `released`: how many members came or left.
    pub fn affected(&self) -> Vec<u32> {
        self.source.codes(Column::Affected, "")
    }

    /// The resources with a prefix that any candidate lists, sorted.
    pub fn resources(&self, prefix: &str) -> Vec<String> {
        let list = self.source.field(Field::Resources, prefix).unwrap_or_default();
        let mut rest = list.as_slice();
        std::iter::from_fn(|| take_name(&mut rest)).collect()
    }

    /// The request's id.
    pub fn request_id(&self) -> String {
        self.text(Field::Id, "").unwrap_or_default()
    }

    /// The members that are still to be placed.
    pub fn count(&self) -> u32 {
        self.number(Field::Count, "") as u32
    }

    /// Each member's demands above 0, sorted by resource.
    pub fn demands(&self) -> Vec<Demand> {
        self.amounts(Field::Demands, "")
    }

    fn amounts(&self, field: Field, name: &str) -> Vec<Demand> {
        let list = self.source.field(field, name).unwrap_or_default();
        let mut rest = list.as_slice();
        std::iter::from_fn(|| {
            let milli = i64::from_le_bytes(take(&mut rest)?);
            Some(Demand { resource: take_name(&mut rest)?, milli })
        })
        .collect()
    }

    /// What each member takes of a resource, in thousandths.
    pub fn demand(&self, resource: &str) -> i64 {
        self.number(Field::Demand, resource) as i64
    }

    /// One of the request's labels.
    pub fn request_label(&self, key: &str) -> Option<String> {
        self.text(Field::Label, key)
    }

    /// One key of the request's spec, as JSON.
    pub fn spec(&self, key: &str) -> Option<String> {
        self.text(Field::Spec, key)
    }

    /// One key of the request's spec, parsed. It is [`Value::Null`] if the request has no such key.
    pub fn spec_value(&self, key: &str) -> Value {
        #[cfg(target_arch = "wasm32")]
        return crate::guest::parse(self.spec(key));
        #[cfg(not(target_arch = "wasm32"))]
        self.source.spec_value(key)
    }

    /// The time of the cycle, which is virtual in a simulation.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.number(Field::Time, ""))
    }

    /// The call's random numbers, which repeat in a seeded run. Take them once.
    pub fn random(&self) -> Random {
        Random(self.number(Field::Seed, ""))
    }

    pub(crate) fn text(&self, field: Field, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.source.field(field, name)?).into_owned())
    }

    pub(crate) fn number(&self, field: Field, name: &str) -> u64 {
        let bytes = self.source.field(field, name).unwrap_or_default();
        bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    let (head, tail) = rest.split_first_chunk()?;
    *rest = tail;
    Some(*head)
}

fn take_name(rest: &mut &[u8]) -> Option<String> {
    let length = u32::from_le_bytes(take(rest)?);
    let (name, tail) = rest.split_at(length as usize);
    *rest = tail;
    Some(String::from_utf8_lossy(name).into_owned())
}

/// A label, or the id, of each candidate. Codes are small numbers from 1, good for one call.
pub struct Labels<'a> {
    source: &'a dyn Source,
    column: Column,
    order: Column,
    name: &'a str,
}

impl Labels<'_> {
    /// Each candidate's code, or [`MISSING`].
    pub fn codes(&self) -> Vec<u32> {
        self.source.codes(self.column, self.name)
    }

    /// Numbers that compare as the values' bytes do; 0 where the label is missing.
    pub fn order(&self) -> Vec<u32> {
        self.source.codes(self.order, self.name)
    }

    /// The code of a text, if some candidate has it.
    pub fn code(&self, text: &str) -> Option<u32> {
        self.source.code(self.column, self.name, text)
    }

    /// What a code stands for.
    pub fn text(&self, code: u32) -> Option<String> {
        self.source.text(self.column, self.name, code)
    }
}

/// A set of each candidate.
pub struct Sets<'a> {
    source: &'a dyn Source,
    name: &'a str,
    n: usize,
    column: Vec<u32>,
}

impl Sets<'_> {
    /// The codes in the set of candidate `i`.
    pub fn of(&self, i: usize) -> &[u32] {
        let (offsets, codes) = self.column.split_at(self.n + 1);
        &codes[offsets[i] as usize..offsets[i + 1] as usize]
    }

    /// The code of a text, if some candidate has it.
    pub fn code(&self, text: &str) -> Option<u32> {
        self.source.code(Column::Set, self.name, text)
    }

    /// What a code stands for.
    pub fn text(&self, code: u32) -> Option<String> {
        self.source.text(Column::Set, self.name, code)
    }
}

/// Random numbers, by SplitMix64.
#[derive(Debug, Clone)]
pub struct Random(u64);

impl Random {
    /// Draws 64 bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ x >> 31
    }

    /// Draws a number below the bound.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }
}

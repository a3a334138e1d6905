//! Unit tests of a plugin, natively, from plain values. Every candidate is in
//! the batch, and none has members.

use std::collections::BTreeSet;

use crate::batch::{Column, Field, Source};
use crate::*;

/// A candidate. Fill in the rest with `..Default::default()`.
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Candidate<'a> {
    pub id: &'a str,
    pub labels: &'a [(&'a str, &'a str)],
    pub capacity: &'a [(&'a str, f64)],
    pub used: &'a [(&'a str, f64)],
    pub metrics: &'a [(&'a str, f64)],
    pub sets: &'a [(&'a str, &'a [&'a str])],
    /// What a picker sees.
    pub total: f64,
}

/// A request and its candidates. Fill in the rest with `..Default::default()`.
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Case<'a> {
    pub candidates: &'a [Candidate<'a>],
    /// 0 stands for 1.
    pub count: u32,
    pub demand: &'a [(&'a str, f64)],
    pub labels: &'a [(&'a str, &'a str)],
    /// JSON, by key.
    pub spec: &'a [(&'a str, &'a str)],
    /// What [`Batch::spec_value`] gives, by key. There is no host to parse `spec` in a test.
    pub spec_values: &'a [(&'a str, Value)],
    pub seed: u64,
}

impl Case<'_> {
    /// The batch, to call any hook with.
    pub fn batch(&self) -> Batch<'_> {
        Batch { source: self, n: self.candidates.len() }
    }

    /// Each candidate's reason for rejection, if it has one.
    pub fn filter(&self, plugin: &mut impl Filter) -> Result<Vec<Option<String>>> {
        let mut v = Verdicts::new(self.candidates.len());
        plugin.filter(&self.batch(), &mut v)?;
        let reason = |i: usize| match v.rejected.get(i) {
            Some(&number) if number > 0 => Some(v.reasons[number as usize - 1].clone()),
            _ => (v.room.get(i) == Some(&0)).then(|| "no room".into()),
        };
        Ok((0..self.candidates.len()).map(reason).collect())
    }

    /// Each candidate's raw score.
    pub fn score(&self, plugin: &mut impl Scorer) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; self.candidates.len()];
        plugin.score(&self.batch(), &mut scores).map(|()| scores)
    }

    /// The ids that are picked, each with its members.
    pub fn pick(&self, plugin: &mut impl Picker) -> Result<Vec<(&str, u32)>> {
        let mut picks = Picks::default();
        plugin.pick(&self.batch(), &mut picks)?;
        Ok(picks.placed.iter().map(|&[i, members]| (self.candidates[i as usize].id, members)).collect())
    }

    fn each<T>(&self, value: impl Fn(&Candidate) -> T) -> Vec<T> {
        self.candidates.iter().map(value).collect()
    }

    /// A column's texts, sorted, so that codes are also the order.
    fn dictionary(&self, column: Column, name: &str) -> Vec<&str> {
        let texts: BTreeSet<_> = self.candidates.iter().flat_map(|c| c.texts(column, name)).collect();
        texts.into_iter().collect()
    }

    fn room(&self, c: &Candidate) -> u32 {
        let demands = self.demand.iter().filter(|(_, amount)| *amount > 0.0);
        let rooms = demands.map(|&(name, amount)| (milli(find(c.capacity, name)) - milli(find(c.used, name))) / milli(Some(amount)));
        rooms.min().map_or(self.count, |room| room.clamp(0, u32::MAX.into()) as u32).max(1)
    }
}

impl<'a> Candidate<'a> {
    fn texts(&self, column: Column, name: &str) -> Vec<&'a str> {
        match column {
            Column::Id | Column::IdOrder => vec![self.id],
            Column::Set => find(self.sets, name).unwrap_or_default().to_vec(),
            _ => find(self.labels, name).into_iter().collect(),
        }
    }
}

fn find<T: Copy>(pairs: &[(&str, T)], name: &str) -> Option<T> {
    pairs.iter().find(|(key, _)| *key == name).map(|&(_, value)| value)
}

fn milli(units: Option<f64>) -> i64 {
    (units.unwrap_or(0.0) * 1000.0).round() as i64
}

fn named(name: &str) -> Vec<u8> {
    [&(name.len() as u32).to_le_bytes(), name.as_bytes()].concat()
}

impl Source for Case<'_> {
    fn spec_value(&self, key: &str) -> Value {
        let parsed = self.spec_values.iter().find(|(name, _)| *name == key);
        assert!(parsed.is_some() || find(self.spec, key).is_none(), "a test cannot parse JSON; give {key:?} in Case::spec_values");
        parsed.map_or(Value::Null, |(_, value)| value.clone())
    }

    fn floats(&self, column: Column, name: &str) -> Vec<f64> {
        self.each(|c| match column {
            Column::Capacity => find(c.capacity, name).unwrap_or(0.0),
            Column::Taken => find(c.used, name).unwrap_or(0.0),
            Column::Metric => find(c.metrics, name).unwrap_or(f64::NAN),
            _ => c.total,
        })
    }

    fn integers(&self, column: Column, name: &str) -> Vec<i64> {
        match column {
            Column::ExactCapacity => self.each(|c| milli(find(c.capacity, name))),
            Column::ExactTaken => self.each(|c| milli(find(c.used, name))),
            Column::Free => {
                let is_of_kind = |resource: &str| {
                    resource == name
                        || resource.rsplit_once('/').is_some_and(|(kind, number)| kind == name && number.parse::<u64>().is_ok())
                };
                self.each(|c| {
                    let listed = c.capacity.iter().filter(|pair| is_of_kind(pair.0));
                    listed.map(|&(resource, amount)| (milli(Some(amount)) - milli(find(c.used, resource))).max(0)).sum()
                })
            }
            _ => (1..=self.candidates.len() as i64).collect(),
        }
    }

    fn codes(&self, column: Column, name: &str) -> Vec<u32> {
        let coded = self.each(|c| c.texts(column, name).iter().filter_map(|text| self.code(column, name, text)).collect::<Vec<_>>());
        match column {
            Column::Room => self.each(|c| self.room(c)),
            Column::Affected => self.each(|_| 1),
            Column::Set => (0..=coded.len()).map(|i| coded[..i].concat().len() as u32).chain(coded.concat()).collect(),
            _ => coded.iter().map(|codes| codes.first().copied().unwrap_or(MISSING)).collect(),
        }
    }

    fn members(&self, _: MemberQuery) -> Vec<u32> {
        self.each(|_| 0)
    }

    fn code(&self, column: Column, name: &str, text: &str) -> Option<u32> {
        Some(self.dictionary(column, name).binary_search(&text).ok()? as u32 + 1)
    }

    fn text(&self, column: Column, name: &str, code: u32) -> Option<String> {
        Some(self.dictionary(column, name).get(code.checked_sub(1)? as usize)?.to_string())
    }

    fn field(&self, field: Field, name: &str) -> Option<Vec<u8>> {
        Some(match field {
            Field::Id => "request".into(),
            Field::Count => self.count.max(1).to_le_bytes().into(),
            Field::Demands => {
                let sorted: BTreeSet<_> =
                    self.demand.iter().map(|&(name, amount)| (name, milli(Some(amount)))).filter(|d| d.1 > 0).collect();
                sorted.iter().flat_map(|(name, milli)| [milli.to_le_bytes().into(), named(name)].concat()).collect()
            }
            Field::Demand => milli(find(self.demand, name)).to_le_bytes().into(),
            Field::Label => find(self.labels, name)?.into(),
            Field::Spec => find(self.spec, name)?.into(),
            Field::Seed => self.seed.to_le_bytes().into(),
            Field::Resources => {
                let listed: BTreeSet<_> = self.candidates.iter().flat_map(|c| c.capacity).map(|pair| pair.0).collect();
                listed.into_iter().filter(|resource| resource.starts_with(name)).flat_map(named).collect()
            }
            Field::Time | Field::Config | Field::Cause | Field::Roles | Field::Needs | Field::WithFull | Field::RoomMayGrow => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_serves_what_it_was_given() {
        let case = Case {
            candidates: &[
                Candidate { id: "z", capacity: &[("gpu", 2.5), ("cpu", 1.0)], used: &[("gpu", 0.5)], ..Default::default() },
                Candidate {
                    id: "y",
                    capacity: &[("gpu", 8.0)],
                    labels: &[("zone", "b")],
                    sets: &[("tags", &["ssd", "arm"])],
                    ..Default::default()
                },
            ],
            demand: &[("gpu", 1.0), ("cpu", 0.0)],
            spec: &[("key", "[1]")],
            ..Default::default()
        };
        let batch = case.batch();
        assert_eq!(batch.ids().order(), [2, 1]);
        assert_eq!(batch.label("zone").codes(), [MISSING, batch.label("zone").code("b").unwrap()]);
        let tags = batch.set("tags");
        assert_eq!((tags.of(0).len(), tags.text(tags.of(1)[0])), (0, Some("ssd".into())));
        assert_eq!((batch.exact_taken("gpu"), batch.room()), (vec![500, 0], vec![2, 8]));
        assert_eq!(batch.demands(), [Demand { resource: "gpu".into(), milli: 1000 }]);
        assert_eq!((batch.resources("g"), batch.spec("key"), batch.spec("none")), (vec!["gpu".into()], Some("[1]".into()), None));
    }
}

//! Has every hook and reads every column, as its twin in C does.
#![forbid(unsafe_code)]

use berth::*;

#[derive(Default)]
struct Probe {
    settings: String,
    heard: Vec<String>,
}

impl Plugin for Probe {
    const MANIFEST: Manifest = Manifest { class: Class::Stateful, range: (0.0, 100.0), roles: true, description: r#"a "probe" \"#, ..Manifest::named("probe") };
}

berth::export!(Probe: configure, filter, score, normalize, pick, allocate, placed, released);

impl Probe {
    fn describe(&self, b: &Batch) -> String {
        let or_none = |text: Option<String>| text.unwrap_or("none".into());
        let (ids, zones, tags, mut words) = (b.ids(), b.label("zone"), b.set("tags"), self.heard.clone());
        for i in 0..b.len() {
            words.extend([ids.text(ids.codes()[i]), zones.text(zones.codes()[i])].map(or_none));
            words.extend(tags.of(i).iter().map(|&code| or_none(tags.text(code))));
            let (load, web) = (b.metric("load")[i], MemberQuery { over: Some("zone"), label: Some(("app", "web")) });
            words.push(format!("{} {} {} {}", ids.order()[i], zones.order()[i], b.capacity("gpu")[i], 10.0 * b.taken("gpu")[i]));
            words.push(format!("{} {} {}", b.exact_capacity("gpu")[i], b.exact_taken("gpu")[i], if load.is_nan() { 99.0 } else { 10.0 * load }));
            words.push(format!("{} {} {} {}", b.serials()[i], b.room()[i], b.members(MemberQuery::default())[i], b.members(web)[i]));
        }
        words.push(format!("{} {}", b.request_id(), b.count()));
        words.extend(b.demands().iter().map(|d| format!("{} {}", d.resource, d.milli)));
        words.push(format!("{} {} {}", b.demand("gpu"), or_none(b.spec("long")).len(), or_none(b.spec("none"))));
        words.extend(b.resources("g"));
        let seconds = b.now().duration_since(std::time::UNIX_EPOCH).unwrap().as_secs();
        words.push(format!("{seconds} {} {}", b.random().below(1000), self.settings));
        words.join(" ")
    }
}

#[inline(never)]
fn explode(n: usize) {
    assert!(n == 0);
}

impl Configurer for Probe {
    fn configure(&mut self, config: Option<&str>) -> Result {
        self.settings = config.unwrap_or("none").into();
        log(Level::Warn, "configured");
        Ok(())
    }
}

impl Filter for Probe {
    fn filter(&mut self, b: &Batch, verdicts: &mut Verdicts) -> Result {
        if b.request_label("roles").is_some() {
            return if b.include_full() { Ok(()) } else { Err(Error::Refuse("ignored".into())) };
        }
        match b.request_label("mark").as_deref() {
            Some("panic") => explode(b.len()),
            Some(_) => return Err(Error::BadRequest(self.describe(b))),
            None => {}
        }
        let zones = b.label("zone");
        for (i, code) in zones.codes().into_iter().enumerate() {
            if code == MISSING {
                verdicts.reject(i, "no zone");
            } else if Some(code) == zones.code("b") {
                verdicts.limit_room(i, 1);
            }
        }
        Ok(())
    }
}

impl Scorer for Probe {
    fn score(&mut self, b: &Batch, scores: &mut [f64]) -> Result {
        scores.copy_from_slice(&b.capacity("gpu"));
        Ok(())
    }
}

impl Normalizer for Probe {
    fn normalize(&mut self, _: &Batch, scores: &mut [f64]) -> Result {
        scores.iter_mut().for_each(|score| *score *= 10.0);
        Ok(())
    }
}

fn pick_roles(b: &Batch, picks: &mut Picks, last: usize) -> Result {
    if b.request_label("roles").as_deref() != Some("tell") {
        picks.place_role(0, 0, 1);
        picks.place_role(1, last, 2);
        return Ok(());
    }
    let mut words = Vec::new();
    for Role { name, count } in b.roles() {
        words.push(format!("{name} {count} {} {}", b.room_for(&name)[last], 10.0 * b.totals_for(&name)[last]));
        words.extend(b.needs(&name).iter().map(|d| format!("{} {}", d.resource, d.milli)));
    }
    words.push(format!("{} {} {}", b.room_beside_leader()[last], b.free("gpu")[last], u8::from(b.room_may_grow())));
    Err(Error::Refuse(words.join(" ")))
}

impl Picker for Probe {
    fn pick(&mut self, b: &Batch, picks: &mut Picks) -> Result {
        let last = b.len() - 1;
        if !b.roles().is_empty() {
            return pick_roles(b, picks, last);
        }
        if b.totals()[last] == 0.0 {
            return Err(Error::Refuse("the last has no score".into()));
        }
        picks.place(last, b.room()[last].min(b.count()));
        picks.fall_back(0);
        Ok(())
    }
}

impl Allocator for Probe {
    fn allocate(&mut self, b: &Batch) -> Result<Vec<Allocation>> {
        let choice = if b.taken("gpu")[0] > 0.0 { "later" } else { "first" };
        Ok(vec![Allocation { claim: "extra".into(), choice: choice.into(), demand: vec![Demand { resource: "gpu".into(), milli: 250 }] }])
    }
}

impl PlacementListener for Probe {
    fn placed(&mut self, b: &Batch) -> Result {
        self.heard.push(b.affected()[0].to_string());
        Ok(())
    }
}

impl ReleaseListener for Probe {
    fn released(&mut self, _: &Batch, cause: Cause) -> Result {
        self.heard.push(if cause == Cause::Aborted { "aborted" } else { "left" }.into());
        Ok(())
    }
}

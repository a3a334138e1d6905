//! The boundary with the host, for [`export!`](crate::export). All unsafe code is here.
#![allow(unsafe_code)]

use crate::batch::{Column, Field, Source};
use crate::*;

mod host {
    #[link(wasm_import_module = "berth")]
    extern "C" {
        pub fn column(kind: u32, name: *const u8, name_len: usize, buffer: *mut u8, size: usize) -> i32;
        pub fn members(
            over: *const u8,
            over_len: usize,
            label: *const u8,
            label_len: usize,
            value: *const u8,
            value_len: usize,
            buffer: *mut u8,
            size: usize,
        ) -> i32;
        pub fn code(kind: u32, name: *const u8, name_len: usize, text: *const u8, text_len: usize) -> i32;
        pub fn text(kind: u32, name: *const u8, name_len: usize, code: u32, buffer: *mut u8, size: usize) -> i32;
        pub fn request(field: u32, name: *const u8, name_len: usize, buffer: *mut u8, size: usize) -> i32;
        pub fn answer(kind: u32, data: *const u8, size: usize) -> i32;
        pub fn parse(json: *const u8, json_len: usize, buffer: *mut u8, size: usize) -> i32;
        #[link_name = "log"]
        pub fn log_line(level: u32, text: *const u8, text_len: usize);
    }

    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    extern "C" {
        pub fn fd_write(fd: u32, buffers: *const [usize; 2], count: usize, written: *mut usize) -> u32;
    }
}

/// A type without padding, for which any bytes are a value.
trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for u32 {}
impl<const N: usize> Plain for [u32; N] {}
impl Plain for i64 {}
impl Plain for f64 {}

/// Offers a buffer to a function of the host, and a larger one until the value fits.
fn fetch<T: Plain>(guess: usize, fill: impl Fn(*mut u8, usize) -> i32) -> Option<Vec<T>> {
    let mut buffer = Vec::<T>::with_capacity(guess);
    loop {
        let bytes = fill(buffer.as_mut_ptr().cast(), buffer.capacity() * size_of::<T>());
        let length = usize::try_from(bytes).ok()? / size_of::<T>();
        if length <= buffer.capacity() {
            // SAFETY: the value fitted, so the host has written that many elements.
            unsafe { buffer.set_len(length) };
            return Some(buffer);
        }
        buffer.reserve_exact(length);
    }
}

struct Host(usize);

// SAFETY, for each call of the host: it reads and writes only the spans that it
// is given, which are live, and keeps no pointer.
impl Host {
    fn column<T: Plain>(&self, column: Column, name: &str) -> Vec<T> {
        let guess = if column == Column::Set { 4 * self.0 } else { self.0 };
        fetch(guess, |buffer, size| unsafe { host::column(column as u32, name.as_ptr(), name.len(), buffer, size) })
            .expect("the host has every column of version 1")
    }
}

impl Source for Host {
    fn floats(&self, column: Column, name: &str) -> Vec<f64> {
        self.column(column, name)
    }

    fn integers(&self, column: Column, name: &str) -> Vec<i64> {
        self.column(column, name)
    }

    fn codes(&self, column: Column, name: &str) -> Vec<u32> {
        self.column(column, name)
    }

    fn members(&self, query: MemberQuery) -> Vec<u32> {
        let (over, (label, value)) = (query.over.unwrap_or(""), query.label.unwrap_or(("", "")));
        fetch(self.0, |buffer, size| unsafe {
            host::members(over.as_ptr(), over.len(), label.as_ptr(), label.len(), value.as_ptr(), value.len(), buffer, size)
        })
        .unwrap_or_default()
    }

    fn code(&self, column: Column, name: &str, text: &str) -> Option<u32> {
        unsafe { host::code(column as u32, name.as_ptr(), name.len(), text.as_ptr(), text.len()) }.try_into().ok()
    }

    fn text(&self, column: Column, name: &str, code: u32) -> Option<String> {
        String::from_utf8(fetch(64, |buffer, size| unsafe { host::text(column as u32, name.as_ptr(), name.len(), code, buffer, size) })?)
            .ok()
    }

    fn field(&self, field: Field, name: &str) -> Option<Vec<u8>> {
        fetch(128, |buffer, size| unsafe { host::request(field as u32, name.as_ptr(), name.len(), buffer, size) })
    }
}

#[derive(Clone, Copy)]
enum Answer {
    Manifest = 1,
    Message,
    Reason,
    Rejected,
    Room,
    Scores,
    Picks,
    Fallbacks,
    Claim,
    Choice,
    Demand,
    RolePicks,
    Shortlist,
}

fn answer<T: Plain>(kind: Answer, values: &[T]) {
    unsafe { host::answer(kind as u32, values.as_ptr().cast(), size_of_val(values)) };
}

fn answer_if_any<T: Plain>(kind: Answer, values: &[T]) {
    if !values.is_empty() {
        answer(kind, values);
    }
}

/// This is no method of `Source`, or every plugin would import `parse`, and none could run on an older host.
pub(crate) fn parse(json: Option<String>) -> Value {
    json.and_then(|json| fetch::<u8>(256 + 8 * json.len(), |buffer, size| unsafe { host::parse(json.as_ptr(), json.len(), buffer, size) }))
        .map_or(Value::Null, |data| Value::take(&mut &data[..]))
}

pub(crate) fn log(level: Level, line: &str) {
    unsafe { host::log_line(level as u32, line.as_ptr(), line.len()) }
}

fn call(n: usize, hook: impl FnOnce(&Batch) -> Result) -> u32 {
    let (status, message) = match hook(&Batch { source: &Host(n), n }) {
        Ok(()) => return 0,
        Err(Error::Abstain) => return 1,
        Err(Error::Refuse(message)) => (2, message),
        Err(Error::BadRequest(message)) => (3, message),
        Err(Error::Failed(message)) => (4, message),
    };
    answer(Answer::Message, message.as_bytes());
    status
}

pub fn start<P: Plugin>() -> std::cell::RefCell<P> {
    // The trap that follows a panic tells the host nothing, so its message goes first.
    std::panic::set_hook(Box::new(|info| {
        let line = format!("panic: {}\n", info.to_string().trim_start_matches("panicked at ").replace('\n', " "));
        unsafe { host::fd_write(2, &[line.as_ptr() as usize, line.len()], 1, &mut 0) };
    }));
    Default::default()
}

pub fn manifest<P: Plugin>(hooks: &[&str]) -> u32 {
    let hooks: Vec<_> = hooks.iter().map(|&hook| if hook == "settings" { "configure" } else { hook }).collect();
    answer(Answer::Manifest, P::MANIFEST.to_json(&hooks, P::SPEC_KEYS, P::CONFIG_KEYS).as_bytes());
    0
}

pub fn configure(plugin: &mut impl Configurer) -> u32 {
    call(0, |batch| plugin.configure(batch.text(Field::Config, "").as_deref()))
}

pub fn settings(plugin: &mut impl Settings) -> u32 {
    call(0, |batch| {
        plugin.settings(&parse(batch.text(Field::Config, "")))?;
        answer_if_any(Answer::Shortlist, plugin.shortlist().as_slice());
        Ok(())
    })
}

pub fn filter(plugin: &mut impl Filter, n: usize) -> u32 {
    call(n, |batch| {
        let mut verdicts = Verdicts::new(n);
        plugin.filter(batch, &mut verdicts)?;
        for reason in &verdicts.reasons {
            answer(Answer::Reason, reason.as_bytes());
        }
        answer_if_any(Answer::Rejected, &verdicts.rejected);
        answer_if_any(Answer::Room, &verdicts.room);
        Ok(())
    })
}

pub fn score(plugin: &mut impl Scorer, n: usize) -> u32 {
    let mut scores = vec![0.0; n];
    call(n, |batch| plugin.score(batch, &mut scores).map(|()| answer(Answer::Scores, &scores)))
}

pub fn normalize(plugin: &mut impl Normalizer, n: usize) -> u32 {
    let mut scores = Host(n).floats(Column::Score, "");
    call(n, |batch| plugin.normalize(batch, &mut scores).map(|()| answer(Answer::Scores, &scores)))
}

pub fn pick(plugin: &mut impl Picker, n: usize) -> u32 {
    call(n, |batch| {
        let mut picks = Picks::default();
        plugin.pick(batch, &mut picks)?;
        answer_if_any(Answer::Picks, &picks.placed);
        answer_if_any(Answer::Fallbacks, &picks.fallbacks);
        answer_if_any(Answer::RolePicks, &picks.roles);
        Ok(())
    })
}

pub fn allocate(plugin: &mut impl Allocator, n: usize) -> u32 {
    call(n, |batch| {
        for allocation in plugin.allocate(batch)? {
            answer(Answer::Claim, allocation.claim.as_bytes());
            answer(Answer::Choice, allocation.choice.as_bytes());
            for demand in allocation.demand {
                answer(Answer::Demand, &[&demand.milli.to_le_bytes(), demand.resource.as_bytes()].concat());
            }
        }
        Ok(())
    })
}

pub fn placed(plugin: &mut impl PlacementListener, n: usize) -> u32 {
    call(n, |batch| plugin.placed(batch))
}

pub fn released(plugin: &mut impl ReleaseListener, n: usize) -> u32 {
    call(n, |batch| {
        let cause = match batch.number(Field::Cause, "") {
            2 => Cause::Expired,
            3 => Cause::Removed,
            4 => Cause::Aborted,
            _ => Cause::Released,
        };
        plugin.released(batch, cause)
    })
}

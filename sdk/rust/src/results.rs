use crate::Demand;

const MAX_REASONS: usize = 1024;

/// A filter's results. A candidate passes unless it is rejected.
#[derive(Debug)]
pub struct Verdicts {
    n: usize,
    pub(crate) reasons: Vec<String>,
    pub(crate) rejected: Vec<u32>,
    pub(crate) room: Vec<u32>,
}

impl Verdicts {
    pub(crate) fn new(n: usize) -> Self {
        Self { n, reasons: Vec::new(), rejected: Vec::new(), room: Vec::new() }
    }

    /// Rejects candidate `i`, unless it already is. Decisions count candidates
    /// by reason, so a reason is short and names the rule.
    pub fn reject(&mut self, i: usize, reason: &str) {
        self.rejected.resize(self.n, 0);
        if self.rejected[i] == 0 {
            self.rejected[i] = self.number(reason) as u32;
        }
    }

    fn number(&mut self, reason: &str) -> usize {
        if let Some(index) = self.reasons.iter().rposition(|known| known == reason) {
            return index + 1;
        }
        match MAX_REASONS - self.reasons.len() {
            0 => {}
            1 => self.reasons.push("other reasons".into()),
            _ => self.reasons.push(reason.into()),
        }
        self.reasons.len()
    }

    /// Lets candidate `i` take at most so many members.
    pub fn limit_room(&mut self, i: usize, members: u32) {
        self.room.resize(self.n, u32::MAX);
        self.room[i] = self.room[i].min(members);
    }
}

/// A picker's results.
#[derive(Debug, Default)]
pub struct Picks {
    pub(crate) placed: Vec<[u32; 2]>,
    pub(crate) fallbacks: Vec<u32>,
    pub(crate) roles: Vec<[u32; 3]>,
}

impl Picks {
    /// Puts members on candidate `i`, within its room. If a picker places fewer
    /// than the count, it is called again for the rest.
    pub fn place(&mut self, i: usize, members: u32) {
        self.placed.push([i as u32, members]);
    }

    /// Puts members of the role at an index on candidate `i`. A call with roles must place every member.
    pub fn place_role(&mut self, role: usize, i: usize, members: u32) {
        self.roles.push([role as u32, i as u32, members]);
    }

    /// Names candidate `i` as the next to try if those before it fail.
    pub fn fall_back(&mut self, i: usize) {
        self.fallbacks.push(i as u32);
    }
}

/// What one member takes on its candidate for one claim.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allocation {
    /// Unique among the member's allocations.
    pub claim: String,
    /// Which alternative was taken; it may be empty.
    pub choice: String,
    /// Each resource once.
    pub demand: Vec<Demand>,
}

//! The rewrite engine. Rules in force apply to each node as it is made, so whatever a rule or a pass builds is already
//! simplified, and one bottom-up walk reaches a fixpoint unless it runs out of budget.

use rustc_hash::FxHashMap;

use crate::{Graph, Id, Kind, Kinds, Span};

/// How deeply rules may fire on what other rules build. Past it, nodes are left for the next round.
const DEPTH_BUDGET: u32 = 48;

/// A named, one-way rewrite. It keeps the node's type and, within the ops' domains, its bits.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub name: &'static str,
    /// The ops that it is tried on.
    pub on: Kinds,
    /// Gives the replacement, if the rule applies.
    pub apply: fn(&mut Graph, Id) -> Option<Id>,
}

impl Rule {
    pub const fn new(name: &'static str, on: &[Kind], apply: fn(&mut Graph, Id) -> Option<Id>) -> Rule {
        Rule { name, on: Kinds::of(on), apply }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Rewriter {
    rules: Vec<Rule>,
    on: Kinds,
    /// What the rules in force make of a node, where that is known.
    normal_forms: Vec<Option<Id>>,
    /// The nodes that have one, so that forgetting them costs nothing for the rest of a large graph.
    remembered: Vec<Id>,
    depth: u32,
    /// Per rule name and place, how often it fired; kept only when asked for.
    log: Option<FxHashMap<(&'static str, Span), u32>>,
}

impl Graph {
    /// Puts `rules` in force instead of the present ones, which it returns. Earlier rules are tried first.
    pub fn set_rules(&mut self, rules: Vec<Rule>) -> Vec<Rule> {
        self.rewriter.on = triggers(&rules);
        self.rewriter.remembered.drain(..).for_each(|id| self.rewriter.normal_forms[id.index()] = None);
        std::mem::replace(&mut self.rewriter.rules, rules)
    }

    /// Rewrites all that `roots` reach with `rules`, followed by those already in force. Subgraphs that hold nothing
    /// for `rules` to match are skipped. Returns whether anything changed.
    pub fn rewrite(&mut self, roots: &mut [Id], rules: &[Rule]) -> bool {
        let on = triggers(rules);
        if !roots.iter().any(|&root| self.kinds(root).meets(on)) {
            return false;
        }
        let standing = self.set_rules([rules, &self.rewriter.rules].concat());
        let before = roots.to_vec();
        self.map(roots, |graph, id| graph.kinds(id).meets(on), Graph::rebuild);
        self.set_rules(standing);
        before != roots
    }

    /// Starts recording which rules fire.
    pub fn log_rewrites(&mut self) {
        self.rewriter.log.get_or_insert_default();
    }

    /// The rules that fired since [`Graph::log_rewrites`]: where, which and how often, in source order.
    pub fn rewrites(&self) -> Vec<(Span, &'static str, u32)> {
        let log = self.rewriter.log.iter().flatten();
        let mut fired: Vec<_> = log.map(|(&(name, span), &count)| (span, name, count)).collect();
        fired.sort_unstable();
        fired
    }

    /// What the rules in force make of `id`, whose sources they have already seen.
    #[inline]
    pub fn normalize(&mut self, id: Id) -> Id {
        if !self.rewriter.on.has(self.op(id).kind()) {
            return id;
        }
        match self.rewriter.normal_forms.get(id.index()) {
            Some(&Some(known)) => known,
            _ if self.rewriter.depth >= DEPTH_BUDGET => id,
            _ => self.apply_rules(id),
        }
    }

    fn apply_rules(&mut self, id: Id) -> Id {
        // A rule that builds the very node it is rewriting gets that node back, which ends every cycle of rules.
        self.remember(id, id);
        let kind = self.op(id).kind();
        self.rewriter.depth += 1;
        let mut result = id;
        for position in 0..self.rewriter.rules.len() {
            let rule = &self.rewriter.rules[position];
            if !rule.on.has(kind) {
                continue;
            }
            let name = rule.name;
            if let Some(replacement) = (rule.apply)(self, id).filter(|&replacement| replacement != id) {
                debug_assert_eq!(self.dtype(replacement), self.dtype(id), "the rule {name} changed a type");
                if let Some(log) = &mut self.rewriter.log {
                    *log.entry((name, self.span)).or_default() += 1;
                }
                result = replacement;
                self.remember(id, result);
                break;
            }
        }
        self.rewriter.depth -= 1;
        result
    }

    fn remember(&mut self, id: Id, normal_form: Id) {
        let known = &mut self.rewriter.normal_forms;
        if known.len() <= id.index() {
            known.resize(id.index() + 64, None);
        }
        if known[id.index()].replace(normal_form).is_none() {
            self.rewriter.remembered.push(id);
        }
    }
}

fn triggers(rules: &[Rule]) -> Kinds {
    rules.iter().fold(Kinds::default(), |kinds, rule| kinds.or(rule.on))
}

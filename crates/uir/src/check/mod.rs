//! The static rules. Statements are typed and interned one by one; then the rules about the whole file are checked.

mod bounds;
mod loops;
mod maps;
mod typing;
mod versions;

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use self::bounds::Bounds;
pub(crate) use self::loops::{Order, Place};
use self::maps::{Map, Maps};
use crate::error::{Position, Result, require};
use crate::module::{Argument, Id, Kind, Module, Node, Op, Table};
use crate::syntax::{self, Statement};
use crate::types::Type;
use crate::{Invalid, limits};

impl<'a> Module<'a> {
    /// Reads a file and checks every static rule.
    pub fn parse(source: &'a [u8]) -> std::result::Result<Self, Invalid> {
        let mut checker = Checker::default();
        for statement in syntax::statements(source)? {
            checker.define(&statement?)?;
        }
        let Checker { mut module, names, facts, ranges, .. } = checker;
        module.out = names.get("out").copied();
        module.buffers.sort_unstable_by_key(|buffer| buffer.slot);
        module.order = Order::settle(&module, &facts, &ranges)?;
        versions::check(&mut module, &facts, &ranges)?;
        Ok(module)
    }
}

/// What flows from operands to their users.
#[derive(Clone, Copy, Default)]
struct Facts {
    /// The open ranges, as keys.
    open: Map,
    /// The type of each free param.
    params: Map,
}

/// A node before it is interned.
struct Draft {
    op: Op,
    kind: Kind,
    ty: Type,
    operands: SmallVec<Id, 4>,
    argument: Argument,
}

#[derive(Default)]
struct Checker<'a> {
    module: Module<'a>,
    names: FxHashMap<&'a str, Id>,
    interned: HashTable<(u32, Id)>,
    type_ids: FxHashMap<Type, u32>,
    slots: FxHashMap<u32, &'a str>,
    memory_bytes: u64,
    facts: Table<Facts>,
    bounds: Table<Bounds>,
    ranges: Maps,
    params: Maps,
}

impl<'a> Checker<'a> {
    fn define(&mut self, statement: &Statement<'a>) -> Result<()> {
        let name = statement.name;
        require!(!self.names.contains_key(name.text), name.at, "%{} is defined twice", name.text);
        let id = self.draft(statement).and_then(|draft| self.intern(draft, name.text, statement.op.at));
        let id = id.map_err(|error| error.at.invalid(format!("%{}: {}", name.text, error.message)))?;
        self.names.insert(name.text, id);
        Ok(())
    }

    fn intern(&mut self, draft: Draft, name: &'a str, at: Position) -> Result<Id> {
        let Draft { op, kind, ty, operands, argument } = draft;
        let ty = self.type_id(ty, at)?;
        let module = &mut self.module;
        let id = Id(module.nodes.0.len() as u32);
        if !matches!(op, Op::Buffer | Op::Alloc | Op::Range) {
            // Keeping the hash beside the id lets the table grow without visiting the nodes.
            let hash = FxBuildHasher.hash_one((op, ty, &operands, &argument)) as u32;
            let widen = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
            let same = |&(_, old): &(u32, Id)| {
                (module[old].op, module[old].ty, &module[old].argument) == (op, ty, &argument)
                    && module.operands(old) == &operands[..]
            };
            if let Some(&(_, old)) = self.interned.find(widen(hash), same) {
                return Ok(old);
            }
            self.interned.insert_unique(widen(hash), (hash, id), |&(hash, _)| widen(hash));
        }
        let (version, storage) = match (op, kind) {
            (Op::After, _) => (id, module[operands[0]].storage),
            (Op::Load | Op::Store, _) | (Op::Shrink, Kind::Memory) => {
                (module[operands[0]].version, module[operands[0]].storage)
            }
            _ => (id, id),
        };
        let inputs = || operands.iter().skip(usize::from(op == Op::Call)).map(|&input| &module[input]);
        let has_params = op == Op::Param || inputs().any(|input| input.has_params);
        let uses_memory = kind == Kind::Memory || inputs().any(|input| input.uses_memory);
        let start = module.operands.len() as u32;
        module.operands.extend_from_slice(&operands);
        let operands = start..module.operands.len() as u32;
        module.nodes.0.push(Node {
            op,
            kind,
            ty,
            operands,
            argument,
            name,
            at,
            version,
            storage,
            has_params,
            uses_memory,
        });
        self.derive_facts(id)?;
        Ok(id)
    }

    fn type_id(&mut self, ty: Type, at: Position) -> Result<u32> {
        if let Some(&id) = self.type_ids.get(&ty) {
            return Ok(id);
        }
        require!(ty.rank() <= limits::RANK, at, "rank {} passes the limit of {}", ty.rank(), limits::RANK);
        require!(ty.elements() <= limits::ELEMENTS, at, "{ty} passes the limit of {} elements", limits::ELEMENTS);
        let id = self.module.types.len() as u32;
        self.module.types.push(ty.clone());
        self.type_ids.insert(ty, id);
        Ok(id)
    }

    fn derive_facts(&mut self, id: Id) -> Result<()> {
        let (module, node) = (&self.module, &self.module[id]);
        let mut facts = Facts::default();
        for &input in module.inputs(id) {
            facts.open = self.ranges.union(facts.open, self.facts[input].open);
            facts.params = self.params.union(facts.params, self.facts[input].params);
        }
        match (node.op, &node.argument) {
            (Op::Range, _) => facts.open = self.ranges.single(id.0, 0),
            (Op::End, _) => facts.open = self.ranges.without(facts.open, module.closed_by(id).0),
            (Op::Param, &Argument::Number(number)) => facts.params = self.params.single(number, node.ty),
            _ => {}
        }
        if let Some((number, types)) = self.params.clash {
            let [a, b] = types.map(|ty| &module.types[ty as usize]);
            return Err(node.at.invalid(format!("it uses param {number} both as {a} and as {b}")));
        }
        self.facts.0.push(facts);
        self.bounds.0.push(bounds::of(module, &self.bounds, id));
        if module.is_shaped_value(id) {
            self.require_closed(id, node.at, "a value that is not a scalar")?;
        }
        Ok(())
    }

    fn require_closed(&self, id: Id, at: Position, what: &str) -> Result<()> {
        let open = self.facts[id].open;
        match (open != Map::EMPTY).then(|| self.ranges.entries(open).next()).flatten() {
            Some((range, _)) => {
                Err(at.invalid(format!("{what} may not depend on the open range {}", self.module.show(Id(range)))))
            }
            None => Ok(()),
        }
    }
}

//! Polynomials with integer coefficients over opaque nodes.

use std::ops::{Add, Mul, Sub};

use miniptx_ir::{Graph, Id};
use smallvec::SmallVec;

/// A product of nodes, in ascending order.
pub type Atoms = SmallVec<Id, 4>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub atoms: Atoms,
    pub factor: i64,
}

/// A sum of terms with different atoms and no zero factor, by ascending degree. Equal polynomials compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Polynomial {
    terms: SmallVec<Term, 3>,
    has_wrapped: bool,
}

impl Polynomial {
    pub fn constant(factor: i64) -> Polynomial {
        Polynomial::from_iter([Term { atoms: Atoms::new(), factor }])
    }

    pub fn atom(id: Id) -> Polynomial {
        Polynomial::product_of(&[id])
    }

    pub fn product_of(atoms: &[Id]) -> Polynomial {
        Polynomial::from_iter([Term { atoms: atoms.into(), factor: 1 }])
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// Whether a factor has overflowed on the way here. The value is then right only modulo 2^64, so it proves nothing.
    pub fn has_wrapped(&self) -> bool {
        self.has_wrapped
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty()
    }

    /// The term without atoms.
    pub fn offset(&self) -> i64 {
        self.terms.first().filter(|term| term.atoms.is_empty()).map_or(0, |term| term.factor)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.iter().all(|term| term.atoms.is_empty()).then(|| self.offset())
    }

    /// Whether the value is a multiple of `divisor`, whatever the atoms are.
    pub fn is_multiple_of(&self, divisor: i64) -> bool {
        self.terms.iter().all(|term| term.factor % divisor == 0)
    }

    pub fn plus(&self, constant: i64) -> Polynomial {
        self + &Polynomial::constant(constant)
    }

    pub fn times(&self, constant: i64) -> Polynomial {
        self * &Polynomial::constant(constant)
    }

    /// The quotient, if `divisor` leaves no remainder.
    pub fn divide_exactly(&self, divisor: &Polynomial) -> Option<Polynomial> {
        let leading = divisor.terms.last()?;
        let (mut rest, mut quotient) = (self.clone(), Polynomial::default());
        while let Some(Term { atoms, factor }) = rest.terms.last() {
            let mut atoms = atoms.clone();
            for atom in &leading.atoms {
                atoms.remove(atoms.iter().position(|other| other == atom)?);
            }
            if factor.checked_rem(leading.factor)? != 0 || quotient.terms.len() > self.terms.len() {
                return None;
            }
            let part = Polynomial::from_iter([Term { atoms, factor: factor / leading.factor }]);
            (rest, quotient) = (&rest - &(&part * divisor), &quotient + &part);
        }
        (!rest.has_wrapped).then_some(quotient)
    }

    /// Each product of atoms that vary within a launch, with its invariant coefficient.
    pub fn by_variable(&self, graph: &Graph) -> SmallVec<(Atoms, Polynomial), 3> {
        let mut groups = SmallVec::<(Atoms, Polynomial), 3>::new();
        for term in &self.terms {
            let (atoms, variables) = term.atoms.iter().copied().partition(|&atom| graph.is_invariant(atom));
            let part = Term { atoms, factor: term.factor };
            match groups.iter_mut().find(|(known, _)| *known == variables) {
                Some((_, coefficient)) => coefficient.terms.push(part),
                None => groups.push((variables, Polynomial::from_iter([part]))),
            }
        }
        groups
    }
}

impl FromIterator<Term> for Polynomial {
    fn from_iter<I: IntoIterator<Item = Term>>(terms: I) -> Polynomial {
        let mut terms: SmallVec<Term, 3> = terms.into_iter().collect();
        terms.sort_unstable_by(|a, b| (a.atoms.len(), &a.atoms[..]).cmp(&(b.atoms.len(), &b.atoms[..])));
        let mut has_wrapped = false;
        terms.dedup_by(|later, earlier| {
            let alike = later.atoms == earlier.atoms;
            if alike {
                let (sum, wraps) = earlier.factor.overflowing_add(later.factor);
                (earlier.factor, has_wrapped) = (sum, has_wrapped || wraps);
            }
            alike
        });
        terms.retain(|term| term.factor != 0);
        Polynomial { terms, has_wrapped }
    }
}

impl Add for &Polynomial {
    type Output = Polynomial;

    fn add(self, other: &Polynomial) -> Polynomial {
        let mut sum: Polynomial = self.terms.iter().chain(&other.terms).cloned().collect();
        sum.has_wrapped |= self.has_wrapped || other.has_wrapped;
        sum
    }
}

impl Sub for &Polynomial {
    type Output = Polynomial;

    fn sub(self, other: &Polynomial) -> Polynomial {
        self + &other.times(-1)
    }
}

impl Mul for &Polynomial {
    type Output = Polynomial;

    fn mul(self, other: &Polynomial) -> Polynomial {
        let mut has_wrapped = self.has_wrapped || other.has_wrapped;
        let multiply = |(a, b): (&Term, &Term)| {
            let mut atoms: Atoms = a.atoms.iter().chain(&b.atoms).copied().collect();
            atoms.sort_unstable();
            let (factor, wraps) = a.factor.overflowing_mul(b.factor);
            has_wrapped |= wraps;
            Term { atoms, factor }
        };
        let pairs = self.terms.iter().flat_map(|a| other.terms.iter().map(move |b| (a, b)));
        let mut product: Polynomial = pairs.map(multiply).collect();
        product.has_wrapped |= has_wrapped;
        product
    }
}

//! Branches, loops and functions.

use super::formula::{Class, Value, Writer};

impl Writer {
    pub fn control(&mut self) {
        let x = self.operand();
        if !x.shape.is_empty() && self.dice.chance(25) {
            return self.whole_array_loop(x);
        }
        self.frame = Some(x.shape.clone());
        let mut variables = vec![self.bind(&x.text, x.class, x.shape.clone())];
        if self.dice.chance(50) {
            let other = self.alike(&x);
            let class = self.class();
            let other = self.coerce(other, class);
            variables.push(self.bind(&other.text, class, other.shape));
        }
        if self.dice.chance(25) {
            self.function(&variables)
        } else {
            self.compound(&variables, None)
        }
        self.frame = None;
    }

    /// Leaves the latest value wanted only in a real branch, into which no work that lanes share may sink.
    pub fn hide_in_a_branch(&mut self) {
        let Some(Value { text, class, shape }) = self.values.pop_if(|value| !value.text.starts_with('x')) else {
            return;
        };
        let (chooser, counter) = (self.input(Class::Float, shape.clone()).text, self.name('i'));
        let y = self.bind(&format!("zeros_like({text})"), class, shape).text;
        self.block(&format!("if {chooser} > 0:"), |this| {
            this.block(&format!("for {counter} in range(1 + i32({chooser} > 1)):"), |this| {
                this.line(&format!("{y} = maximum({y}, {text})"));
            });
        });
    }

    /// Writes `head` and the lines of `body` under it, whose names end with the block.
    fn block(&mut self, head: &str, body: impl FnOnce(&mut Self)) {
        self.line(head);
        let outer: Vec<String> = self.values.iter().map(|value| value.text.clone()).collect();
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.values.retain(|value| value.text.starts_with('x') || outer.contains(&value.text));
    }

    fn condition(&mut self) -> String {
        let x = self.operand();
        self.comparison(x).text
    }

    fn update(&mut self, variables: &[Value]) -> String {
        let variable = self.dice.pick(variables);
        let value = self.expression(variable.clone());
        format!("{} = {}", variable.text, self.coerce(value, variable.class).text)
    }

    /// `exits` are the statements that may leave the block early.
    fn statements(&mut self, variables: &[Value], exits: Option<&str>) {
        for _ in 0..self.dice.below(3) {
            match (self.dice.below(10), exits) {
                (0..3, _) if self.depth < 3 => self.compound(variables, exits),
                (3..6, Some(exits)) => {
                    let (head, exit) =
                        (format!("if {}:", self.condition()), self.dice.pick(&Vec::from_iter(exits.split(';'))));
                    self.block(&head, |this| this.line(exit));
                }
                (6, _) if self.risks() => {
                    let line = format!("assert {} or {}, \"unlucky\"", self.condition(), self.condition());
                    self.line(&line);
                }
                (7, _) => self.table_lookup(),
                _ => self.elementwise(),
            }
        }
        for _ in 0..=self.dice.below(variables.len()) {
            let update = self.update(variables);
            self.line(&update);
        }
    }

    fn table_lookup(&mut self) {
        let (x, size, class) = (self.operand(), self.size(70).map(|length| length.max(1)), self.class());
        let (index, table) = (self.coerce(x, Class::Signed), self.input(class, vec![size]).text);
        let within = if self.risks() { String::new() } else { format!(" % len({table})") };
        self.bind(&format!("{table}[{}{within}]", index.text), class, index.shape);
    }

    fn compound(&mut self, variables: &[Value], exits: Option<&str>) {
        match self.dice.below(10) {
            0..3 => {
                let head = format!("if {}:", self.condition());
                self.block(&head, |this| this.statements(variables, exits));
                if self.dice.chance(60) {
                    self.block("else:", |this| this.statements(variables, exits));
                }
            }
            3..8 => {
                let bounds = match self.dice.below(4) {
                    0 => self.number("0 1 2 5"),
                    1 => {
                        let x = self.operand();
                        format!("{} % 4", self.coerce(x, Class::Signed).text)
                    }
                    _ => self.dice.word("0 1 2 3 3 4 5 1,4 5,0,-2").into(),
                };
                let counter = self.name('i');
                self.block(&format!("for {counter} in range({bounds}):"), |this| {
                    if this.dice.chance(60) {
                        let shape = this.frame.clone().filter(|_| bounds.contains('%')).unwrap_or_default();
                        this.bind(&format!("i32({counter})"), Class::Signed, shape);
                    }
                    let exits = this.dice.chance(60).then_some("break;continue");
                    this.statements(variables, exits);
                });
            }
            _ => {
                let (counter, limit) = (self.name('n'), if self.risks() { 100 } else { 3 });
                self.line(&format!("{counter} = 0"));
                let head = format!("while {counter} < {limit} and {}:", self.condition());
                self.block(&head, |this| {
                    this.line(&format!("{counter} += 1"));
                    this.statements(variables, Some("break;continue"));
                });
            }
        }
    }

    fn function(&mut self, variables: &[Value]) {
        let (name, first) = (self.name('g'), &variables[0]);
        let parameters = super::joined(variables.iter().map(|variable| &variable.text), ", ");
        let exit = format!("return {}", first.text);
        self.block(&format!("def {name}({parameters}):"), |this| {
            this.statements(variables, Some(&exit));
            this.compound(variables, Some(&exit));
            this.line(&exit);
        });
        self.bind(&format!("{name}({parameters})"), first.class, first.shape.clone());
    }

    /// A loop that moves or reduces its variable, and so runs on the host.
    fn whole_array_loop(&mut self, x: Value) {
        let x = self.numeric(x);
        let x = self.bind(&x.text, x.class, x.shape);
        let (counter, axis, a) = (self.name('i'), self.dice.below(x.shape.len()), &x.text);
        let bound = if self.dice.chance(50) { self.number("0 1 2 3") } else { self.dice.word("2 3").into() };
        self.block(&format!("for {counter} in range({bound}):"), |this| {
            let other = match this.dice.below(4) {
                0 => format!("roll({a}, 1, {axis})"),
                1 => format!("flip({a}, {axis}) * {counter}"),
                _ => {
                    let reduced = this.reduced(&x, &[axis], true);
                    this.coerce(reduced, x.class).text
                }
            };
            let text = this.guarded(&format!("{a} - {other}"), x.class);
            this.line(&format!("{a} = {text}"));
            if this.dice.chance(30) {
                this.block(&format!("if any({a} > 3):"), |this| this.line("break"));
            }
        });
    }
}

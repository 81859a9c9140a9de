//! A shader's blocks and loops, and where counters and clocks go in them.

use super::operands::Role;
use super::shader::{Shader, Step};
use crate::Refusal::{self, Malformed};
use rspirv::spirv::{LoopControl, Op};
use rustc_hash::FxHashMap;
use std::ops::Range;
use warpglass_trace::code::InstructionClass;

/// A function without loops is small up to this many working instructions, with those that it calls.
pub const SMALL: usize = 32;

/// What goes before an instruction. At one place, they come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Probe {
    Count(u32),
    Stop(u32),
    Start(u32),
}

/// A pair of clock readings.
#[derive(Clone, Copy)]
pub struct Timer {
    /// The region that runs between them, and the one that holds them.
    pub measures: u32,
    pub inside: Option<u32>,
}

pub struct Region {
    /// Its `OpFunction` or `OpLoopMerge`, and the id of the function or of the loop's header.
    pub step: usize,
    pub id: u32,
    pub is_clocked: bool,
}

/// A block that can be reached.
pub struct Block {
    pub steps: Range<usize>,
    pub counter: u32,
    pub region: u32,
    /// The header of the innermost loop round it.
    pub in_loop: Option<u32>,
}

pub struct Function {
    pub blocks: Vec<Block>,
    pub region: u32,
    pub has_loop: bool,
    size: usize,
}

impl Function {
    pub fn is_small(&self) -> bool {
        !self.has_loop && self.size <= SMALL
    }
}

#[derive(Default)]
pub struct Flow {
    /// In the order of the shader's.
    pub functions: Vec<Function>,
    /// Their positions, by id.
    pub positions: FxHashMap<u32, usize>,
    pub regions: Vec<Region>,
    pub counters: u32,
    /// The last one goes round the entry point.
    pub timers: Vec<Timer>,
    /// Each with the step that it precedes, in order.
    pub probes: Vec<(usize, Probe)>,
}

/// A block while its function is being read. Blocks are named by their positions.
#[derive(Default)]
struct Node {
    steps: Range<usize>,
    predecessors: Vec<usize>,
    /// Set once it is known to belong to the function: the header of the innermost loop round it.
    /// A header itself has the loop outside its own.
    outer: Option<Option<usize>>,
    /// For a loop's header.
    merge: Option<usize>,
    /// Whether invocations may leave it, or its loop, by returning.
    returns: bool,
}

impl Flow {
    pub fn of(shader: &Shader) -> Result<Self, Refusal> {
        let (mut flow, discards) = (Self::default(), shader.discards());
        for function in &shader.functions {
            let nodes = graph(&shader.steps, function.steps.clone())?;
            let region = flow.add_region(function.steps.start, function.id, false);
            let added = flow.add_function(&shader.steps, &nodes, region, discards)?;
            // Compilers move other code freely past a reading of the clock.
            flow.regions[region as usize].is_clocked =
                added.has_loop || function.id == shader.entry;
            flow.positions.insert(function.id, flow.functions.len());
            flow.functions.push(added);
        }
        let entry = flow.functions.last().ok_or(Malformed)?.region;
        flow.timers.push(Timer { measures: entry, inside: None });
        flow.probes.sort_unstable();
        Ok(flow)
    }

    fn add_region(&mut self, step: usize, id: u32, is_clocked: bool) -> u32 {
        self.regions.push(Region { step, id, is_clocked });
        self.regions.len() as u32 - 1
    }

    fn add_timer(&mut self, [start, stop]: [usize; 2], measures: u32, inside: u32) {
        let timer = self.timers.len() as u32;
        self.timers.push(Timer { measures, inside: Some(inside) });
        self.probes.extend([(start, Probe::Start(timer)), (stop, Probe::Stop(timer))]);
    }

    fn add_function(
        &mut self,
        steps: &[Step],
        nodes: &[Node],
        region: u32,
        discards: bool,
    ) -> Result<Function, Refusal> {
        let mut function = Function { blocks: Vec::new(), region, has_loop: false, size: 0 };
        let label = |node: usize| steps[nodes[node].steps.start].operands[0];
        // The counter and the region of each block so far. A block comes after its loop's header.
        let mut known: Vec<Option<(u32, u32)>> = vec![None; nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            let Some(outer) = node.outer else { continue };
            let mut own =
                outer.map_or(Ok(region), |it| known[it].map(|it| it.1).ok_or(Malformed))?;
            if let Some(edges) = loop_edges(steps, nodes, index) {
                let inside = own;
                own = self.add_region(node.steps.end - 2, label(index), true);
                self.add_timer(edges, own, inside);
            }
            let shared = match node.predecessors[..] {
                [only] if steps[nodes[only].steps.end - 1].op == Op::Branch && !discards => {
                    known[only].map(|(counter, _)| counter)
                }
                _ => None,
            };
            let counter = shared.unwrap_or_else(|| {
                self.probes.push((first_step(steps, node), Probe::Count(self.counters)));
                self.counters += 1;
                self.counters - 1
            });
            known[index] = Some((counter, own));
            function.has_loop |= node.merge.is_some();
            for position in node.steps.clone() {
                let step = &steps[position];
                let mut size = usize::from(step.class != InstructionClass::Other);
                if let Some(callee) = step.callee() {
                    let callee = &self.functions[*self.positions.get(&callee).ok_or(Malformed)?];
                    size = callee.size;
                    if callee.has_loop {
                        function.has_loop = true;
                        self.add_timer([position, position + 1], callee.region, own);
                    }
                }
                function.size = function.size.saturating_add(size);
            }
            let in_loop = node.merge.map(|_| index).or(outer).map(label);
            function.blocks.push(Block {
                steps: node.steps.clone(),
                counter,
                region: own,
                in_loop,
            });
        }
        Ok(function)
    }
}

/// The first step of a block that others may precede.
fn first_step(steps: &[Step], node: &Node) -> usize {
    let is_head = |&position: &usize| {
        matches!(steps[position].op, Op::Label | Op::Phi | Op::Variable | Op::UntypedVariableKHR)
    };
    node.steps.clone().rfind(is_head).unwrap_or(node.steps.start) + 1
}

/// The steps before which the clock is read for the loop at `header`, if it has one way in and one
/// way out. A loop that is meant to be unrolled is left whole.
fn loop_edges(steps: &[Step], nodes: &[Node], header: usize) -> Option<[usize; 2]> {
    let node = &nodes[header];
    let merge = &nodes[node.merge?];
    let is_unrolled = steps[node.steps.end - 2].operands[2] & LoopControl::UNROLL.bits() != 0;
    if is_unrolled || node.returns || merge.merge.is_some() || merge.predecessors.is_empty() {
        return None;
    }
    let mut entries = node.predecessors.iter().filter(|&&from| from < header);
    let (Some(&entry), None) = (entries.next(), entries.next()) else { return None };
    let last = nodes[entry].steps.end - 1;
    let has_merge = matches!(steps[last - 1].op, Op::LoopMerge | Op::SelectionMerge);
    Some([last - usize::from(has_merge), first_step(steps, merge)])
}

/// The blocks of the function at `range`, with their predecessors and their loops.
fn graph(steps: &[Step], range: Range<usize>) -> Result<Vec<Node>, Refusal> {
    let starts = Vec::from_iter(range.clone().filter(|&step| steps[step].op == Op::Label));
    let ends = starts.iter().skip(1).copied().chain([range.end - 1]);
    let ranges = starts.iter().zip(ends).map(|(&start, end)| start..end);
    let mut nodes = Vec::from_iter(ranges.map(|steps| Node { steps, ..Node::default() }));
    let by_label = starts.iter().enumerate().map(|(node, &step)| (steps[step].operands[0], node));
    let by_label = FxHashMap::from_iter(by_label);
    let find = |label: u32| by_label.get(&label).copied().ok_or(Malformed);

    nodes.first_mut().ok_or(Malformed)?.outer = Some(None);
    let mut waiting = vec![0];
    while let Some(index) = waiting.pop() {
        let [.., before, last] = &steps[nodes[index].steps.clone()] else { return Err(Malformed) };
        let mut outer = nodes[index].outer;
        if before.op == Op::LoopMerge {
            let merge = find(before.operands[0])?;
            nodes[index].merge = Some(merge);
            if nodes[merge].outer.is_none() {
                nodes[merge].outer = outer;
                waiting.push(merge);
            }
            outer = Some(Some(index));
        }
        let conditions = match last.op {
            Op::Branch => 0,
            Op::BranchConditional | Op::Switch => 1,
            Op::Unreachable => continue,
            Op::Return | Op::ReturnValue | Op::Kill | Op::TerminateInvocation => {
                nodes[index].returns = true;
                continue;
            }
            _ => return Err(Malformed),
        };
        for label in last.with_role(Role::Id).skip(conditions) {
            let next = find(label)?;
            if nodes[next].predecessors.last() != Some(&index) {
                nodes[next].predecessors.push(index);
            }
            if nodes[next].outer.is_none() {
                nodes[next].outer = outer;
                waiting.push(next);
            }
        }
    }
    for index in (0..nodes.len()).rev() {
        if let Some(Some(header)) = nodes[index].outer {
            nodes[header].returns |= nodes[index].returns;
        }
    }
    Ok(nodes)
}

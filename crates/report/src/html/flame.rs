//! A tree of zones or of callers, with the work inside each as its leaves.

use super::{SizeLimit, label};
use crate::render::figures::marked;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::collections::BinaryHeap;
use warpglass_analysis::text::{counted, duration};
use warpglass_analysis::{Input, InputStream};
use warpglass_trace::{HostNs, Kind, Marks, Span, Zones};

/// Past this much memory, whatever is new joins one node beside the outermost zones.
const MOST_BYTES: usize = 12 << 20;
const NODE_BYTES: usize = 250;

const ROOT: usize = 0;
const OVERFLOW: usize = 1;

/// Some timed spans.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    ns: u64,
    calls: u64,
    /// What the calls that a budget left out took, going by the chances of the others.
    unseen_ns: f64,
}

impl Sums {
    #[inline]
    pub fn of(ns: u64, calls: u64, chance: f32) -> Self {
        Self { ns, calls, unseen_ns: ns as f64 * (1.0 / f64::from(chance) - 1.0) }
    }

    #[inline]
    pub fn add(&mut self, more: Self) {
        self.ns = self.ns.saturating_add(more.ns);
        self.calls += more.calls;
        self.unseen_ns += more.unseen_ns;
    }
}

#[derive(Default)]
struct Node {
    is_zone: bool,
    own: Sums,
    /// One call of a zone has a span on each queue that it used, so those are no count of calls.
    first_queue: Option<usize>,
    has_several_queues: bool,
    /// Work, then zones. Each comes after its parent in the list of nodes.
    children: [FxHashMap<Box<str>, usize>; 2],
}

pub struct Flame {
    nodes: Vec<Node>,
    bytes: usize,
    /// The zones of the last span, and their node.
    recent: (Zones, usize),
}

impl Default for Flame {
    fn default() -> Self {
        let nodes = vec![Node::default(), Node::default()];
        Self { nodes, bytes: 0, recent: (Zones::new(), ROOT) }
    }
}

impl Flame {
    pub fn add(
        &mut self,
        stream: &InputStream<'_>,
        span: &Span<'_, HostNs>,
        pass_name: Option<&str>,
    ) {
        let is_envelope = span.kind == Kind::Submit && span.members.is_empty();
        let is_counted_elsewhere = is_envelope || span.marks.contains(Marks::INSIDE_PASS);
        let Ok(time) = span.time else { return };
        if is_counted_elsewhere && span.kind != Kind::Zone {
            return;
        }
        if *span.zones != self.recent.0 {
            self.recent.1 = span.zones.iter().fold(ROOT, |node, name| self.child(node, true, name));
            self.recent.0.clone_from(span.zones);
        }
        let node = match span.kind {
            // The work inside is gathered there already.
            Kind::Zone if self.recent.1 <= OVERFLOW => return,
            Kind::Zone => self.recent.1,
            _ => {
                self.child(self.recent.1, false, pass_name.unwrap_or_else(|| stream.name_of(span)))
            }
        };
        if span.kind == Kind::Zone {
            let (node, queue) = (&mut self.nodes[node], stream.queue_index(span.queue));
            node.has_several_queues |= *node.first_queue.get_or_insert(queue) != queue;
        }
        self.nodes[node].own.add(Sums::of(time.duration_ns(), span.calls(), span.chance));
    }

    /// Adds work under names that have no time of their own, outermost first.
    pub fn add_under(&mut self, path: &[String], name: &str, sums: Sums) {
        let parent = path.iter().fold(ROOT, |node, name| self.child(node, true, name));
        let leaf = self.child(parent, false, name);
        self.nodes[leaf].own.add(sums);
    }

    pub fn add_overflow(&mut self, sums: Sums) {
        self.nodes[OVERFLOW].own.add(sums);
    }

    fn child(&mut self, parent: usize, is_zone: bool, name: &str) -> usize {
        let fresh = self.nodes.len();
        let children = &mut self.nodes[parent].children[usize::from(is_zone)];
        match children.get(name) {
            Some(&known) => known,
            None if self.bytes > MOST_BYTES => OVERFLOW,
            None => {
                children.insert(name.into(), fresh);
                self.bytes += NODE_BYTES + name.len();
                self.nodes.push(Node { is_zone, ..Node::default() });
                fresh
            }
        }
    }

    /// The widest nodes, each after its parent; none if there are no zones.
    pub fn finish(mut self, input: &Input, mut size_limit: SizeLimit) -> Value {
        if self.nodes[ROOT].children[1].is_empty() {
            return json!({ "nodes": [], "omitted": 0 });
        }
        let overflow = "(too many different names to keep)";
        self.nodes[ROOT].children[0].insert(overflow.into(), OVERFLOW);
        // Work that overlaps can add up to more than the zone round it.
        let mut widths = vec![0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let children = node.children.iter().flat_map(|children| children.values());
            let own = node.own.ns.saturating_add(node.own.unseen_ns as u64);
            widths[index] =
                children.map(|&child| widths[child]).fold(0, u64::saturating_add).max(own);
        }
        let is_sampled = self.nodes.iter().any(|node| node.own.unseen_ns > 0.0);
        let mut waiting = BinaryHeap::from([(widths[ROOT], ROOT, "everything", 0)]);
        let widest = (0..).map_while(|place: usize| {
            let (width, index, name, parent) = waiting.pop().filter(|entry| entry.0 > 0)?;
            let node = &self.nodes[index];
            let children = node.children.iter().flatten();
            waiting.extend(children.map(|(name, &child)| (widths[child], child, &**name, place)));
            let text = match node.own.calls {
                0 => format!("{} inside", marked(is_sampled, duration(width))),
                _ if node.has_several_queues && node.own.unseen_ns == 0.0 => {
                    format!("{}, summed over its queues", duration(node.own.ns))
                }
                calls if node.own.unseen_ns > 0.0 => {
                    format!("{} in {}", duration(node.own.ns), counted(calls, "sampled call"))
                }
                calls => format!("{} in {}", duration(node.own.ns), counted(calls, "call")),
            };
            let name = label(if node.is_zone { name } else { input.short_name(name) });
            Some(json!([parent, name, node.is_zone || index == ROOT, width, text]))
        });
        let nodes = size_limit.take(widest);
        let all = widths.iter().filter(|&&width| width > 0).count();
        json!({ "omitted": all - nodes.len(), "nodes": nodes })
    }
}

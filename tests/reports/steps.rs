//! Steps, verdicts and findings of programs whose every time is known.

use crate::recorded::{assert_near, assert_says, codes, finding};
use crate::traces::{Fixture, Program, game, process};
use crate::{json, list, on, row};
use serde_json::{Value, json};
use warpglass_trace::{Api, Frame, HostKind, Kind, Missing, Process};

const MS: u64 = 1_000_000;

/// A seeded source of numbers.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

/// A program's queue, and the time that it has reached.
struct Run<'a> {
    program: &'a mut Program,
    now: u64,
}

impl Run<'_> {
    fn command(&mut self, kind: Kind, name: &str, ns: u64) {
        self.program.run(kind, name, self.now, self.now + ns);
        self.now += ns + 1000;
    }

    fn kernels(&mut self, prefix: &str, count: u64, ns: u64) {
        (0..count).for_each(|index| self.command(Kind::Dispatch, &format!("{prefix}{index}"), ns));
    }

    fn layers(&mut self, prefix: &str, layers: u64, ns: u64) {
        (0..layers).for_each(|_| self.kernels(prefix, 12, ns));
    }

    fn upload(&mut self) {
        self.command(Kind::Copy, "memcpy host to device (pinned)", 10_000);
    }

    fn read_back(&mut self) {
        self.command(Kind::Copy, "memcpy device to host (pinned)", 2000);
    }

    /// Repeats `step`, and gives the mean of its times by the program's own clock, in ms.
    fn repeat(&mut self, times: u64, mut step: impl FnMut(&mut Self, u64)) -> f64 {
        let start = self.now;
        (0..times).for_each(|number| step(self, number));
        (self.now - start) as f64 / times as f64 / 1e6
    }
}

fn cuda<T>(fill: impl FnOnce(&mut Run<'_>) -> T) -> (Fixture, T) {
    let mut truth = None;
    let trace = Fixture::of_streams(|folder| {
        Program::record(folder, process(1), Api::Cuda, |program| {
            truth = Some(fill(&mut Run { program, now: MS }));
        });
    });
    (trace, truth.unwrap())
}

#[track_caller]
fn assert_steps((trace, truth_ms): (Fixture, f64), count: u64) -> Value {
    let report = json(&trace, &[]);
    assert_eq!(report["steps"]["count"], count, "{:#}", report["steps"]);
    assert_near(&report["steps"]["mean_ns"], truth_ms, 3.0);
    report
}

#[test]
fn the_step_is_found_through_jitter_missing_kernels_and_warm_up_of_any_length() {
    for seed in 0..40 {
        let random = &mut Random(seed);
        let (length, steps) = (8 + random.below(60), 30 + random.below(40));
        let warm_up = [0, 3, 100, 6000][seed as usize % 4];
        let (trace, truth_ms) = cuda(|run| {
            for _ in 0..warm_up {
                run.command(Kind::Dispatch, &format!("tuning{}", random.below(40)), 20_000);
                run.now += random.below(3 * MS);
            }
            run.repeat(steps, |run, _| {
                for index in 0..length {
                    if random.below(200) > 0 {
                        run.command(
                            Kind::Dispatch,
                            &format!("k{index}"),
                            90_000 + random.below(20_000),
                        );
                    }
                }
            })
        });
        let report = json(&trace, &[]);
        let count =
            report["steps"]["count"].as_u64().unwrap_or_else(|| panic!("seed {seed}: no steps"));
        assert!(count.abs_diff(steps) <= 2, "seed {seed}: {count} steps of {steps}");
        assert_near(&report["steps"]["mean_ns"], truth_ms, 3.0);
        assert_eq!(report["verdict"]["bound_by"], "kernels", "seed {seed}");
    }
}

#[test]
fn kernels_in_random_order_make_no_steps() {
    for seed in 0..30 {
        let random = &mut Random(seed);
        let (kinds, commands) = ([3, 5, 12, 50, 300][seed as usize % 5], 100 + random.below(2000));
        let (trace, ()) = cuda(|run| {
            (0..commands).for_each(|_| {
                run.command(Kind::Dispatch, &format!("k{}", random.below(kinds)), 50_000)
            })
        });
        let report = json(&trace, &[]);
        assert_eq!(
            (&report["steps"], &report["verdict"]["bound_by"]),
            (&Value::Null, &json!("kernels")),
            "seed {seed}"
        );
    }
    let (trace, ()) = cuda(|run| run.kernels("once", 30, MS));
    assert!(on(&trace, "report", &[]).stdout.contains("cover the whole run"));
}

#[test]
fn uploading_weights_is_no_loop() {
    let (trace, ()) = cuda(|run| {
        (0..300).for_each(|_| run.upload());
        run.kernels("forward", 40, MS);
    });
    assert_eq!(json(&trace, &[])["steps"], Value::Null);
}

#[test]
fn batches_whose_gradients_accumulate_are_one_step() {
    let trace = cuda(|run| {
        run.repeat(20, |run, _| {
            for _ in 0..4 {
                run.upload();
                run.layers("forward", 6, 20_000);
                run.layers("backward", 6, 40_000);
            }
            run.kernels("optimizer", 5, 200_000);
        })
    });
    assert_steps(trace, 20);
}

#[test]
fn a_step_is_found_where_no_kernel_runs_just_once_in_it() {
    let trace = cuda(|run| {
        run.repeat(40, |run, _| {
            for _ in 0..6 {
                (0..3).for_each(|_| run.kernels("attention", 1, 20_000));
                run.kernels("mlp", 1, 40_000);
            }
            (0..2).for_each(|_| run.kernels("head", 1, 30_000));
            run.now += MS;
        })
    });
    let steps = &json(&trace.0, &[])["steps"];
    assert_near(&steps["mean_ns"], trace.1, 3.0);
}

#[test]
fn a_small_denoiser_is_the_step_though_the_host_waits_only_for_each_image() {
    let trace = cuda(|run| {
        (0..50).for_each(|_| run.kernels("cast", 1, 2000));
        let mut image = || {
            run.kernels("cast", 1, 2000);
            let truth = run.repeat(30, |run, _| {
                (0..12).for_each(|_| run.kernels("block", 10, 20_000));
                run.kernels("update", 1, 20_000);
            });
            run.read_back();
            truth
        };
        [image(), image(), image()][0]
    });
    assert_near(&json(&trace.0, &[])["steps"]["mean_ns"], trace.1, 3.0);
}

#[test]
fn requests_of_random_length_are_steps() {
    let trace = cuda(|run| {
        run.repeat(80, |run, number| {
            let size = (number * number * 7 + number / 3) % 11;
            run.upload();
            (0..=size).for_each(|_| run.kernels(["a", "b", "c"][size as usize % 3], 2, 20_000));
            run.read_back();
            run.now += 5 * MS;
        })
    });
    assert_steps(trace, 80);
}

#[test]
fn random_kernels_make_no_steps_though_each_is_read_back() {
    let (trace, ()) = cuda(|run| {
        let mut state = 1_u64;
        for _ in 0..400 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            run.command(Kind::Dispatch, &format!("kernel {}", state >> 61), 20_000);
            run.read_back();
        }
    });
    assert_eq!(json(&trace, &[])["steps"], Value::Null);
}

#[test]
fn several_launches_of_one_kernel_between_pauses_are_one_step() {
    let trace = cuda(|run| {
        run.repeat(50, |run, _| {
            (0..4).for_each(|_| run.kernels("only", 1, 300_000));
            run.now += 5 * MS;
        })
    });
    assert_steps(trace, 50);
}

#[test]
fn a_token_is_the_step_and_neither_a_layer_nor_a_request() {
    let trace = cuda(|run| {
        let mut token_ms = 0.0;
        for _ in 0..6 {
            run.upload();
            run.kernels("embed", 2, 5000);
            run.layers("prefill", 40, 100_000);
            run.read_back();
            token_ms = run.repeat(20, |run, _| {
                run.kernels("embed", 2, 5000);
                run.layers("decode", 40, 5000);
                run.kernels("sample", 4, 5000);
                run.read_back();
            });
        }
        token_ms
    });
    let report = json(&trace.0, &[]);
    assert_near(&report["steps"]["mean_ns"], trace.1, 3.0);
    assert_eq!(report["steps"]["commands"], 487.0);
}

#[test]
fn evaluation_is_another_kind_of_step() {
    let trace = cuda(|run| {
        let mut training_ms = 0.0;
        for _ in 0..2 {
            training_ms = run.repeat(30, |run, _| {
                run.kernels("forward", 30, 20_000);
                run.kernels("backward", 60, 20_000);
            });
            run.repeat(6, |run, _| run.kernels("forward", 30, 20_000));
        }
        training_ms
    });
    let report = json(&trace.0, &[]);
    assert_near(&report["steps"]["mean_ns"], trace.1, 3.0);
    assert_eq!(report["steps"]["commands"], 90.0);
}

#[test]
fn steps_may_choose_other_kernels_for_other_lengths() {
    let random = &mut Random(1);
    let (trace, ()) = cuda(|run| {
        run.repeat(100, |run, _| {
            let length = 1 + random.below(4);
            run.upload();
            run.kernels("same", 40, 10_000 * length);
            run.kernels(&format!("gemm for {length} "), 10, 50_000 * length);
        });
    });
    let steps = &json(&trace, &[])["steps"];
    assert_eq!((&steps["count"], &steps["other_kinds"]), (&json!(100), &json!([])));
    assert!(steps["steady_steps"].as_u64().unwrap() >= 90, "{steps:#}");
}

#[test]
fn a_run_longer_than_a_window_has_every_step() {
    let trace = cuda(|run| {
        let kernels = Vec::from_iter(
            (0..100).map(|index| run.program.span(Kind::Dispatch, &format!("k{index}"), 0, 0)),
        );
        run.repeat(12_000, |run, _| {
            for mut span in kernels.iter().copied() {
                let time = run.program.interval(run.now, run.now + 9000);
                span.time = Ok(warpglass_trace::Interval::new(
                    warpglass_trace::Ticks(time.start.0),
                    warpglass_trace::Ticks(time.end.0),
                ));
                run.program.write(span);
                run.now += 10_000;
            }
        })
    });
    let report = assert_steps(trace, 12_000);
    assert_eq!(
        (&report["steps"]["steady_steps"], &report["steps"]["busy_ns"]),
        (&json!(11_999), &json!(900_000))
    );
    assert_eq!(row(&report, "k7")["per_step_ns"], 9000);
}

#[test]
fn gpus_that_take_turns_are_not_all_busy() {
    let (trace, ()) = cuda(|run| {
        let queues = Vec::from_iter((0..8).map(|index| {
            run.program.new_device(&[("index", &index.to_string())]);
            run.program.queue
        }));
        run.repeat(20, |run, _| {
            for (stage, &queue) in queues.iter().enumerate() {
                run.program.queue = queue;
                run.kernels(&format!("stage {stage} "), 1, MS);
            }
        });
    });
    let report = json(&trace, &[]);
    assert_eq!(
        (&report["steps"]["busy_ns"], &report["verdict"]["bound_by"]),
        (&json!(MS), &json!("communication"))
    );
    assert_eq!(report["device_busy_ns"], json!([20 * MS; 8].to_vec()));
    assert!(on(&trace, "report", &[]).stdout.contains("each of 8 is busy for 12.5%"));
}

#[test]
fn the_kernels_that_xla_tries_while_it_compiles_are_not_the_steps() {
    let steps = |host_zone: &str| {
        let trace = Fixture::of(|program| {
            for at in (0..100).map(|trial| trial * MS) {
                program.dispatch("delay", at, at + MS / 4);
                program.dispatch("tried", at + MS / 4, at + MS / 2);
            }
            program.host(HostKind::Zone, host_zone, 0, 100 * MS);
            for at in (101..107).map(|step| step * MS) {
                program.zone("jit(f)", at, at + MS / 2, |it| it.dispatch("own", at, at + MS / 2));
            }
        });
        json(&trace, &[])["steps"]["count"].clone()
    };
    assert_eq!(["XlaCompile jit_f", "other"].map(steps), [6, 100]);
}

/// Four ranks. Rank 2 is 3 ms late, on the host or on its GPU, and the others wait in the collective.
fn job(is_late_on_host: bool) -> Value {
    let trace = Fixture::of_streams(|folder| {
        for rank in 0..4 {
            let own = Process { rank: Some(rank), ..process(rank + 1) };
            Program::record(folder, own, Api::Cuda, |program| {
                program.new_device(&[("index", &rank.to_string())]);
                let late = if rank == 2 { 3 * MS } else { 0 };
                for at in (1..=20).map(|step| step * 10 * MS) {
                    let start = at + if is_late_on_host { late } else { 0 };
                    program.dispatch("gemm", start, at + late + 5 * MS);
                    program.dispatch("ncclDevKernel_AllReduce", at + late + 5 * MS, at + 10 * MS);
                }
            });
        }
    });
    json(&trace, &[])
}

#[test]
fn the_late_rank_is_the_one_that_waits_least() {
    let (host, gpu) = (job(true), job(false));
    for report in [&host, &gpu] {
        assert_eq!(finding(report, "straggler")["cost_ns"], 3 * MS);
        assert_says(finding(report, "straggler"), "Rank 2 ");
        assert_eq!(finding(report, "exposed-communication")["cost_ns"], 2 * MS);
    }
    assert_says(finding(&host, "straggler"), "late on the host");
    assert_says(finding(&gpu, "straggler"), "computes for 3.00 ms longer");
    let first = json!({"rank": 0, "mean_ns": 10 * MS, "computing_ns": 5 * MS, "overlapped_ns": 0, "exposed_ns": 5 * MS});
    assert_eq!(host["steps"]["ranks"][0], first);
}

/// Frames with 2 ms of GPU work, of the times that `frame_ns` gives. The rest is spent in `call`.
fn frames(call: Option<&str>, mut frame_ns: impl FnMut() -> u64) -> Value {
    let trace = Fixture::of(|program| {
        let mut at = MS;
        for index in 1..=100 {
            let end = at + frame_ns();
            program.frame = Some(index);
            program.run(Kind::Pass, "scene", at, at + 2 * MS);
            call.inspect(|call| program.host(HostKind::Wait, call, at, end));
            let frame = Frame {
                queue: program.queue,
                swapchain: 0,
                index,
                time: program.interval(at, end),
            };
            program.writer.frame(&frame);
            at = end;
        }
    });
    json(&trace, &[])
}

#[test]
fn only_an_even_rate_is_pacing() {
    let (random, present) = (&mut Random(7), Some("vkQueuePresentKHR"));
    let vsync = frames(present, || 16_666_667);
    assert_eq!(
        (&vsync["verdict"]["bound_by"], &vsync["verdict"]["headroom_ns"]),
        (&json!("pacing"), &json!(14_666_667))
    );
    assert_eq!(frames(None, || 33_333_333)["verdict"]["bound_by"], "pacing");
    assert_eq!(frames(None, || 29 * MS)["verdict"]["bound_by"], "host");
    let slow_present = frames(present, || 9 * MS + random.below(9 * MS));
    assert_eq!(slow_present["verdict"]["bound_by"], "host");
    assert_says(finding(&slow_present, "host-gap"), "presenting");
}

#[test]
fn work_without_times_leaves_no_verdict_and_no_finding_on_gaps() {
    let (trace, _) = cuda(|run| {
        run.repeat(20, |run, _| {
            run.kernels("timed", 3, MS);
            let mut span = run.program.span(Kind::Dispatch, "untimed", 0, 0);
            span.time = Err(Missing::NotReported);
            run.program.write(span);
            run.now += 20 * MS;
        })
    });
    let report = json(&trace, &[]);
    assert_eq!(
        (&report["verdict"], &report["steps"]["split"], codes(&report)),
        (&Value::Null, &Value::Null, vec![])
    );
    assert!(
        on(&trace, "report", &[]).stdout.contains("none, since too many commands have no time")
    );
}

#[test]
fn memory_that_levels_off_or_is_given_back_is_no_growth() {
    let with = |bytes: fn(u64) -> u64| {
        let (trace, _) = cuda(|run| {
            run.repeat(100, |run, number| {
                run.program.sample(
                    "memory-allocated",
                    "bytes",
                    run.now + 1,
                    (bytes(number) << 20) as f64,
                );
                run.kernels("k", 10, MS);
            })
        });
        json(&trace, &[])
    };
    assert_says(finding(&with(|step| 100 + 2 * step), "memory-growth"), "2.00 MiB a step");
    assert_eq!(codes(&with(|step| 100 + step.min(30))), [""; 0]);
    assert_eq!(codes(&with(|step| 100 + step % 25)), [""; 0]);
}

#[test]
fn steps_and_frames_can_be_listed_and_chosen() {
    let trace = game();
    let listed = json(&trace, &["--by", "step"]);
    let states = Vec::from_iter(list(&listed["rows"]).iter().map(|row| &row["step"]["state"]));
    assert_eq!((states.len(), states[0], states[9]), (10, &json!("warm-up"), &json!("steady")));
    for (option, range, calls) in [
        ("--frames", "3", 1),
        ("--frames", "3..5", 3),
        ("--steps", "8..", 3),
        ("--steps", "..2", 2),
    ] {
        let report = json(&trace, &[option, range]);
        assert_eq!(
            (&row(&report, "blur")["calls"], &report["steps"]["steady_steps"]),
            (&json!(calls), &json!(calls))
        );
        let exported = on(&trace, "export", &["--format", "jsonl", "-o", "-", option, range]);
        assert_eq!(exported.stdout.matches(r#""name":"blur""#).count(), calls);
    }
    assert_eq!(row(&json(&trace, &["--frames", "4"]), "blur")["per_step_ns"], 204_000);
    for options in [&["--by", "shape"][..], &["--name", "upload"]] {
        assert_eq!(row(&json(&trace, options), "upload")["per_step_ns"], 100_000);
    }
}

#[test]
fn a_choice_of_steps_that_cannot_be_met_is_refused_with_the_cause() {
    let (loop_only, _) = cuda(|run| run.repeat(10, |run, _| run.kernels("k", 3, MS)));
    let (no_steps, ()) = cuda(|run| run.kernels("k", 3, MS));
    for (trace, options, cause) in [
        (&loop_only, ["--steps", "11.."], "only steps 1..10"),
        (&loop_only, ["--frames", "1"], "there are no frames"),
        (&loop_only, ["--steps", "0"], "count from 1"),
        (&loop_only, ["--step", "nothing"], "matches no zone"),
        (&no_steps, ["--steps", "1"], "there are no steps"),
    ] {
        let output = on(trace, "report", &options);
        assert!(!output.status.success() && output.stderr.contains(cause), "{}", output.stderr);
    }
}

#[test]
fn a_named_mark_overrides_the_automatic_choice() {
    let (trace, truth_ms) = cuda(|run| {
        run.repeat(12, |run, _| {
            run.program.host(HostKind::Mark, "epoch", run.now, run.now);
            run.repeat(20, |run, _| {
                run.upload();
                run.kernels("k", 5, MS);
            });
        })
    });
    assert_eq!(json(&trace, &[])["steps"]["count"], 240);
    let steps = &json(&trace, &["--step", "epoch"])["steps"];
    assert_eq!((&steps["source"], &steps["count"]), (&json!("zone"), &json!(12)));
    assert_near(&steps["mean_ns"], truth_ms, 0.1);
}

#[test]
fn ranges_that_take_turns_on_two_queues_are_not_joined() {
    let (trace, _) = cuda(|run| {
        let first = run.program.queue;
        run.program.new_queue("other");
        let queues = [first, run.program.queue];
        (0..10).for_each(|at| run.program.host(HostKind::Zone, "chunk", at, at + 1));
        run.repeat(10, |run, number| {
            run.program.queue = queues[number as usize % 2];
            run.program.zone("chunk", run.now, run.now + MS, |_| {});
            run.now += 2 * MS;
        })
    });
    let report = json(&trace, &[]);
    assert_eq!(
        (&row(&report, "chunk")["calls"], &row(&report, "chunk")["total_ns"]),
        (&json!(10), &json!(10 * MS))
    );
}

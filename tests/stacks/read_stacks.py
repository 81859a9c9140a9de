"""read_stacks.py pprof|perfetto FILE: prints its stacks in folded form, read by the published schemas."""

import gzip
import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace


def frame(function, file, line):
    return f"{function} ({Path(file).name}:{line})" if file else function


def pprof(data):
    folder = "/usr/share/gocode/src/github.com/google/pprof/proto"
    compiled = subprocess.check_output(
        ["protoc", "-I", folder, "-o/dev/stdout", "profile.proto"]
    )
    messages = GetMessages(FileDescriptorSet.FromString(compiled).file)
    profile = messages["perftools.profiles.Profile"].FromString(gzip.decompress(data))
    texts = profile.string_table
    functions = {it.id: (texts[it.name], texts[it.filename]) for it in profile.function}
    frames = {
        it.id: frame(*functions[it.line[0].function_id], it.line[0].line)
        for it in profile.location
    }
    for sample in profile.sample:
        print(
            ";".join(frames[it] for it in reversed(sample.location_id)), sample.value[1]
        )


def perfetto(data):
    texts, frames, stacks, lines = {0: ""}, {}, {}, set()
    for packet in Trace.FromString(data).packet:
        new, event = packet.interned_data, packet.track_event
        texts |= {
            it.iid: it.str.decode() for it in [*new.function_names, *new.source_paths]
        }
        for it in new.frames:
            frames[it.iid] = frame(
                texts[it.function_name_id], texts[it.source_path_iid], it.line_number
            )
        for it in new.callstacks:
            stacks[it.iid] = ";".join(frames[id] for id in it.frame_ids)
        if event.callstack_iid:
            lines.add(f"{event.name}: {stacks[event.callstack_iid]}")
    print(*sorted(lines), sep="\n")


{"pprof": pprof, "perfetto": perfetto}[sys.argv[1]](Path(sys.argv[2]).read_bytes())

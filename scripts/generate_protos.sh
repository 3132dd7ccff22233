#!/usr/bin/env bash
# Usage: generate_protos.sh GENERATOR_BIN OUT. Writes the generated files under OUT.
set -euo pipefail
export PATH="$PWD/$1:$PATH"
out=$2
mkdir -p "$out/client" "$out/server/runwatch_server/transport"
protoc() { python -m grpc_tools.protoc -Iprotos "$@"; }

protoc --python_out="$out/client" --mypy_out="quiet:$out/client" protos/runwatch/v1/*.proto
protoc --grpc_python_out="$out/client" --mypy_grpc_out="quiet:$out/client" \
  protos/runwatch/v1/*_service.proto
protoc -Iserver --python_out="$out/server" --mypy_out="quiet:$out/server" \
  server/runwatch_server/common/record.proto
# Generated Python drops the comments; reflection serves them from here.
protoc --include_source_info --descriptor_set_out="$out/server/runwatch_server/transport/contract.binpb" \
  protos/runwatch/v1/*.proto
mkdir -p "$out/docs"
python scripts/api_reference.py "$out/server/runwatch_server/transport/contract.binpb" >"$out/docs/api.md"

#!/usr/bin/env bash
# Lints and type-checks all our JavaScript. With --write it reformats it instead.
set -euo pipefail
cd "$(dirname "$0")/../.."
here=scripts/javascript
PATH="$PWD/$here/node_modules/.bin:$PWD/.venv/bin:$PATH"
files=("server/runwatch_server/dashboard/**/*.{js,css,html}" "!**/vendor/**" "$here/*.{js,ts}"
  "{docs,tests}/**/*.js" "docs/examples/node/*.ts")

prettier --config $here/prettier.json --log-level warn "${1:---check}" "${files[@]}"
[[ ${1:-} == --write ]] && exit

node $here/vendor.js --check
eslint --config $here/eslint.config.js --max-warnings 0 .
buf generate protos --template '{"version": "v2", "clean": true, "plugins": [
  {"local": "protoc-gen-es", "out": "'$here'/api", "opt": "target=dts,json_types=true"}]}'
tsc --project $here/tsconfig.json
tsc --project $here/tsconfig.node.json
npm run --silent --prefix docs/examples/node types
tsc --project $here/tsconfig.worker.json

// For each line of JSON on stdin, prints its compact and its indented form.
const lines = require('fs').readFileSync(0, 'utf8').split('\n').filter(Boolean)
const forms = lines.map(JSON.parse).map((value) => [
  JSON.stringify(value),
  JSON.stringify(value, null, 2)
])
process.stdout.write(JSON.stringify(forms))

// One epidemic-broadcast-trees peer with ssb-validate, driven by lines of JSON on stdin.
// Each request is answered, once the peer is quiet, with the frames it sent and the ids it holds.
const readline = require('readline')
const createPeer = require('epidemic-broadcast-trees')
const keys = require('ssb-keys').generate('ed25519', Buffer.alloc(32, 7))
const validate = require('ssb-validate')

const logs = {}
const clocks = {}
const errors = []
let frames = []
let stream = null
let busy = 0

function later (work) {
  busy++
  setImmediate(() => { busy--; work() })
}

function headOf (author) {
  const last = (logs[author] || []).at(-1)
  return last && { id: validate.id(last), sequence: last.sequence, timestamp: last.timestamp, queue: [] }
}

function store (message, done) {
  const log = logs[message.author] ||= []
  if (message.sequence <= log.length) {
    errors.push(`message ${message.sequence} came twice`)
    return done()
  }
  const error = validate.checkInvalid(headOf(message.author), null, message)
  if (error) errors.push(error.message)
  else log.push(message)
  later(() => { done(error); error ? peer.update() : peer.onAppend(message) })
}

const peer = createPeer({
  id: keys.id,
  getClock: (id, done) => done(null, clocks[id] || {}),
  setClock: (id, clock) => { clocks[id] = clock },
  getAt: ({ id, sequence }, done) => later(() => done(null, logs[id][sequence - 1])),
  append: store
})
peer.request(keys.id, true)

const operations = {
  follow: ({ feed, value }) => peer.request(feed, value),
  publish: ({ contents }) => contents.forEach((content) => {
    store(validate.create(headOf(keys.id), keys, null, content, 1700000000000.5), () => {})
  }),
  connect: ({ remote, client }) => {
    stream = peer.createStream(remote, 3, client)
    stream.pipe({ paused: false, write: (frame) => frames.push(JSON.stringify(frame)), end () {} })
  },
  disconnect: () => { stream.end(); frames = [] },
  write: (request) => request.frames.forEach((frame) => stream.write(JSON.parse(frame)))
}

async function main () {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line)
    operations[request.op](request)
    while (busy) await new Promise(setImmediate)
    const ids = Object.keys(logs).sort().flatMap((author) => logs[author].map(validate.id))
    console.log(JSON.stringify({ feed: keys.id, frames, ids, errors }))
    frames = []
  }
}

main()

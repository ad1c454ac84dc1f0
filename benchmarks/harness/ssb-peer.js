// A stock ssb-db2 + ssb-ebt peer on loopback. It takes one JSON request a line, and answers each.
const fs = require('fs')
const readline = require('readline')
const { promisify } = require('util')
const SecretStack = require('secret-stack')
const ssbKeys = require('ssb-keys')

const [path, port] = process.argv.slice(2)
const peer = SecretStack({ caps: require('ssb-caps') })
  .use(require('ssb-db2'))
  .use(require('ssb-db2/compat'))
  .use(require('ssb-ebt'))
  .call(null, {
    path,
    keys: ssbKeys.generate(),
    timers: { inactivity: 3600e3, handshake: 60e3 },
    connections: {
      incoming: { net: [{ scope: 'device', host: '127.0.0.1', port: +port, transform: 'shs' }] },
      outgoing: { net: [{ transform: 'shs' }] },
    },
  })

const heads = {}
let stored = 0
let onStored = () => {}
peer.db.onMsgAdded(({ kvt }) => {
  heads[kvt.value.author] = kvt.key
  stored += 1
  onStored()
})

const drained = () => new Promise((resolve) => peer.db.onDrain('ebt', resolve))

const requests = {
  async load({ files }) {
    for (const file of files) {
      const messages = fs.readFileSync(file, 'utf8').split('\n').map((line) => JSON.parse(line))
      await Promise.all(messages.map((message) => promisify(peer.db.add)(message)))
    }
    await drained()
  },
  async follow({ feeds }) {
    for (const feed of feeds) peer.ebt.request(feed, true)
    return peer.getAddress('device')
  },
  async fetch({ address, messages }) {
    const done = new Promise((resolve) => (onStored = () => stored === messages && resolve()))
    await promisify(peer.connect)(address)
    await done
    await new Promise((resolve) => peer.db.getLog().onDrain(resolve))
    return heads
  },
}

;(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line)
    process.stdout.write(JSON.stringify({ answer: (await requests[request.op](request)) ?? null }) + '\n')
  }
  process.exit()
})()

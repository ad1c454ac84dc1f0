// Drives p2panda-js. Reads one JSON value from stdin and writes one to stdout.
import { readFileSync } from "node:fs";
import * as panda from "p2panda-js";

// All that p2panda-js can check of one entry: layout, signature, payload hash and operation.
function check({ entry, operation }) {
  const decoded = panda.decodeEntry(entry);
  const sized = decoded.payloadSize === BigInt(operation.length / 2);
  if (!sized || decoded.payloadHash !== panda.generateHash(operation)) {
    throw new Error("the operation does not match its entry");
  }
  return { id: panda.generateHash(entry), ...decoded, ...panda.decodeOperation(operation) };
}

const tasks = {
  verify(messages) {
    return messages.map((message) => {
      try {
        return check(message);
      } catch (error) {
        return { error: String(error) };
      }
    });
  },

  // One document, created, updated and at last deleted. `skiplinks` gives each entry's target.
  write({ schemaId, logId, skiplinks }) {
    const keyPair = new panda.KeyPair("07".repeat(32));
    const ids = [];
    return skiplinks.map((target, at) => {
      const action = at === 0 ? "create" : at === skiplinks.length - 1 ? "delete" : "update";
      const fields = new panda.OperationFields({ b: `é🐼 ${at}`, aa: 2n ** 63n - 1n, c: 0.1 });
      fields.insert("raw", "bytes", new Uint8Array([0, 255]));
      fields.insert("seen", "relation_list", ids.slice(-2));
      const operation = panda.encodeOperation({
        schemaId,
        action,
        previous: at ? [ids[at - 1]] : undefined,
        fields: action === "delete" ? undefined : fields,
      });
      const links = { backlink: ids[at - 1], skiplink: target ? ids[target - 1] : undefined };
      const entry = panda.signAndEncodeEntry({ logId, seqNum: at + 1, ...links, operation }, keyPair);
      ids.push(panda.generateHash(entry));
      return { id: ids[at], entry, operation };
    });
  },

  time(messages) {
    messages.slice(0, 300).forEach(check);
    const start = process.cpuUsage();
    const ids = messages.map((message) => check(message).id);
    const { user, system } = process.cpuUsage(start);
    return { ids, seconds: (user + system) / 1e6 };
  },
};

function plain(_, value) {
  if (typeof value === "bigint") return value.toString();
  if (value instanceof Uint8Array) return Buffer.from(value).toString("hex");
  return value instanceof Map ? Object.fromEntries(value) : value;
}

const input = JSON.parse(readFileSync(0, "utf8"));
process.stdout.write(JSON.stringify(tasks[process.argv[2]](input), plain));

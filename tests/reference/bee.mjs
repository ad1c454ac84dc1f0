// Drives bee-js. The task is the first argument; its input and its answer are JSON on stdio.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { Bee, Duration, MerkleTree, PrivateKey, Size, Stamper } = createRequire(import.meta.url)(
  "@ethersphere/bee-js",
);

const hex = (bytes) => Buffer.from(bytes).toString("hex");
const shake = (label, size) => createHash("shake256", { outputLength: size }).update(label).digest();
const statusOf = (call) =>
  call.then(
    () => "no error",
    (error) => error.status ?? error.message,
  );

async function timed(call) {
  const start = performance.now();
  return [await call(), (performance.now() - start) / 1000];
}

const tasks = {
  async roundTrip({ upload, download, size }) {
    const [writer, reader] = [new Bee(upload), new Bee(download)];
    const data = shake("bee-js file", size);
    const batch = await writer.createPostageBatch("500000000", 22, { label: "bee-js" });
    const [{ reference }, uploadSeconds] = await timed(() => writer.uploadData(batch, data));
    const [fetched, downloadSeconds] = await timed(() => reader.downloadData(reference));
    return {
      batch: batch.toHex(),
      reference: reference.toHex(),
      computed: hex((await MerkleTree.root(data)).hash()),
      identical: data.equals(fetched.toUint8Array()),
      probed: (await reader.probeData(reference)).contentLength,
      uploadSeconds,
      downloadSeconds,
    };
  },

  async tour({ upload, download, key, signedBatch }) {
    const [writer, reader] = [new Bee(upload), new Bee(download)];
    const signer = new PrivateKey(key);
    await writer.checkConnection();
    const batch = await writer.buyStorage(Size.fromGigabytes(1), Duration.fromDays(2), {
      immutableFlag: false,
      label: "tour & more",
    });
    const { label, immutableFlag, usable } = await writer.getPostageBatch(batch);

    const chunk = writer.makeContentAddressedChunk(Buffer.from("one chunk"));
    const stored = await writer.uploadChunk(batch, chunk);
    const [first, second] = [shake("first", 32), shake("second", 32)];
    await writer.makeSOCWriter(signer).upload(batch, first, Buffer.from("through /soc"));
    const owned = await writer.uploadChunk(batch, chunk.toSingleOwnerChunk(second, signer));
    const owner = reader.makeSOCReader(signer.publicKey().address());

    const data = shake("stamped here", 10_000);
    const stamper = Stamper.fromBlank(signer, signedBatch, 20);
    const tree = new MerkleTree((each) => writer.uploadChunk(stamper.stamp(each), each.build()));
    await tree.append(data);
    const root = (await tree.finalize()).hash();

    return {
      supported: await writer.isSupportedApiVersion(),
      health: (await writer.getHealth()).status,
      readiness: (await writer.getReadiness()).status,
      batch: { label, immutableFlag, usable },
      batches: (await writer.getPostageBatches()).length,
      chunk: Buffer.from(await reader.downloadChunk(stored.reference)).equals(chunk.data),
      soc: (await owner.download(first)).payload.toUtf8(),
      socAsChunk: (await owner.download(second)).address.equals(owned.reference),
      stampedByClient: data.equals((await reader.downloadData(root)).toUint8Array()),
      missing: await statusOf(reader.downloadData(shake("missing", 32))),
      unknownBatch: await statusOf(writer.uploadData(shake("no batch", 32), "text")),
      encrypted: await statusOf(writer.uploadData(batch, "text", { encrypt: true })),
    };
  },

  async hash({ size }) {
    const data = shake("bee-js file", size);
    await MerkleTree.root(data.subarray(0, 1 << 18));
    const start = process.cpuUsage();
    const reference = hex((await MerkleTree.root(data)).hash());
    const { user, system } = process.cpuUsage(start);
    return { reference, seconds: (user + system) / 1e6 };
  },
};

const input = JSON.parse(readFileSync(0, "utf8"));
process.stdout.write(JSON.stringify(await tasks[process.argv[2]](input)));

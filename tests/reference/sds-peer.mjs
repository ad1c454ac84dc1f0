// One @waku/sds participant without a network. Each line on stdin is a request, and is answered
// with the frames to broadcast, the events since the last answer, and the log.
import { createInterface } from "node:readline";
import { Message, MessageChannel, MessageChannelEvent } from "@waku/sds";

const [channelId, senderId, options] = process.argv.slice(2);
const channel = new MessageChannel(channelId, senderId, JSON.parse(options));
const frames = [];
const events = [];

const reported = {
  acknowledged: MessageChannelEvent.OutMessageAcknowledged,
  repair_requested: MessageChannelEvent.RepairRequestSent,
  repair_answered: MessageChannelEvent.RepairResponseSent,
};
for (const [name, event] of Object.entries(reported)) {
  channel.addEventListener(event, ({ detail }) => {
    const ids = detail.messageIds ?? [detail.messageId ?? detail];
    events.push(...ids.map((id) => [name, id]));
  });
}
channel.addEventListener(MessageChannelEvent.ErrorTask, ({ detail }) => {
  events.push(["error", String(detail.error)]);
});

async function broadcast(message) {
  frames.push(Buffer.from(message.encode()).toString("hex"));
  return { success: true };
}

for await (const line of createInterface({ input: process.stdin })) {
  const { receive = [], send, sync } = JSON.parse(line);
  for (const frame of receive) {
    const message = Message.decode(new Uint8Array(Buffer.from(frame, "hex")));
    if (message) channel.pushIncomingMessage(message);
    else events.push(["error", "undecodable frame"]);
  }
  if (send) channel.pushOutgoingMessage(new TextEncoder().encode(send), broadcast);
  await channel.processTasks();
  channel.sweepIncomingBuffer();
  await channel.sweepRepairIncomingBuffer(broadcast);
  if (sync) await channel.pushOutgoingSyncMessage(broadcast);
  const log = channel.localHistory.slice(0).map((message) => ({
    id: message.messageId,
    author: message.senderId,
    timestamp: Number(message.lamportTimestamp),
    content: new TextDecoder().decode(message.content),
  }));
  console.log(JSON.stringify({ frames: frames.splice(0), events: events.splice(0), log }));
}

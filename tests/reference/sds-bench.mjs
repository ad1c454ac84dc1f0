// Times a lossless conversation of @waku/sds participants. Reads the plan from stdin.
import { readFileSync } from "node:fs";
import { Message, MessageChannel, MessageChannelEvent } from "@waku/sds";

const { participants, history, rounds } = JSON.parse(readFileSync(0, "utf8"));

async function converse(rounds) {
  let deliveries = 0;
  const channels = Array.from({ length: participants }, (_, number) => {
    const channel = new MessageChannel("0", `member-${number}`, { causalHistorySize: history });
    channel.addEventListener(MessageChannelEvent.InMessageDelivered, () => deliveries++);
    return channel;
  });
  const started = process.cpuUsage();
  for (const round of rounds) {
    const frames = [];
    for (const [author, text] of round) {
      channels[author].pushOutgoingMessage(new TextEncoder().encode(text), async (message) => {
        frames.push([author, message.encode()]);
        return { success: true };
      });
      await channels[author].processTasks();
    }
    for (const [author, frame] of frames) {
      for (const [number, channel] of channels.entries()) {
        if (number !== author) channel.pushIncomingMessage(Message.decode(frame));
      }
    }
    for (const channel of channels) await channel.processTasks();
  }
  const { user, system } = process.cpuUsage(started);
  return { seconds: (user + system) / 1e6, deliveries };
}

// Lets the compiler warm up.
await converse(rounds.slice(0, rounds.length / 10));
console.log(JSON.stringify(await converse(rounds)));

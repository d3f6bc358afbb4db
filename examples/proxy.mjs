// Memory from JavaScript. Start the server, then run this twice: the second run remembers the first.
//
//   threadkeep serve --upstream http://localhost:11434/v1 --budget 3000
//   npm install openai
//   MODEL_NAME=qwen3 node proxy.mjs "我叫赵明，是一名兽医。"
//   MODEL_NAME=qwen3 node proxy.mjs "我从事什么职业？"
import OpenAI from "openai";

const client = new OpenAI({
  baseURL: process.env.THREADKEEP_URL ?? "http://127.0.0.1:8000/v1",
  apiKey: process.env.OPENAI_API_KEY ?? "none",
  defaultHeaders: {
    "X-Threadkeep-User": encodeURIComponent("赵明"),
    "X-Threadkeep-Session": "monday",
    "X-Threadkeep-History": "new", // The server has the history, so only the new message is sent.
  },
});

const stream = await client.chat.completions.create({
  model: process.env.MODEL_NAME,
  messages: [{ role: "user", content: process.argv[2] }],
  stream: true,
});
for await (const chunk of stream) process.stdout.write(chunk.choices[0]?.delta.content ?? "");
console.log();

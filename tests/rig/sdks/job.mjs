// One turn through a TypeScript SDK with its defaults. Usage: node job.mjs PROVIDER
if (process.argv[2] === "claude") {
  const { query } = await import("@anthropic-ai/claude-agent-sdk");
  for await (const message of query({ prompt: "hello" })) {
    if (message.type === "result") console.log(message.result);
  }
} else {
  const { Codex } = await import("@openai/codex-sdk");
  const thread = new Codex().startThread({ skipGitRepoCheck: true });
  console.log((await thread.run("hello")).finalResponse);
}

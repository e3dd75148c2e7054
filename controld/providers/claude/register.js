// turnout's mod for Claude Code. It passes events to turnout and carries out the reply, and decides
// nothing itself. Whatever fails here is silent, and leaves Claude as it is without the mod.
import { hook } from "./turnout.js";

// Resolves to turnout's reply, which may have `log`, `fill` or `skip`. Null if there is none.
async function tell($, event, fields) {
  try {
    const payload = { mod_event: event, session_id: await $.session.id(), ...fields };
    const { stdout } = await $.process.run([hook], { stdin: JSON.stringify(payload) });
    const reply = JSON.parse(stdout);
    if (reply.log) $.ui.log(reply.log);
    if (reply.fill) await $.prompt.fill({ text: reply.fill });
    return reply;
  } catch {
    return null;
  }
}

export function register(on) {
  on("session.start", ($, e, next) => {
    tell($, "ready", {}); // Claude's start does not wait for this.
    return next(e);
  });

  // Without a reply the command goes on to the plugin's ordinary hook.
  on("command.run", { command: "turnout:account" }, async ($, e, next) => {
    return (await tell($, "switch", { words: e.args })) ? {} : next(e);
  });

  on("session.load", async ($, e, next) => {
    if (e.id && !e.messages) {
      const reply = await tell($, "resume", { words: e.id });
      if (reply?.skip) return { skip: reply.skip };
    }
    const loaded = await next(e);
    if (e.id && e.messages && !loaded.skip) await tell($, "rewound", {});
    return loaded;
  });

  // With the retry watchdog, a terminal session writes nothing of a limit that it waits out.
  on("session.measure", async ($, e, next) => {
    if (await $.env.get("CLAUDE_CODE_RETRY_WATCHDOG").catch(() => null)) {
      tell($, "measured", { limits: e.rateLimits, changed: e.changed });
    }
    return next(e);
  });

  on("session.end", async ($, e, next) => {
    const draft = await $.prompt.read().catch(() => null);
    if (draft?.text) await tell($, "draft", { words: draft.text });
    return next(e);
  });
}

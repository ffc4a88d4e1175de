// Looks names up until /tmp/stop exists, through glibc and through Node's own resolver, and keeps a tally in /tmp/tally.
//   node lookups.cjs '{"NAME": "PATTERN THAT EACH ADDRESS MUST MATCH"}'
const dns = require("node:dns/promises");
const { existsSync, renameSync, writeFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

const PAUSE_MS = 20;
const LONGEST_RUN_MS = 20 * 60_000;
const resolvers = {
  glibc: async (name) => (await dns.lookup(name, { all: true })).map(({ address }) => address),
  node: (name) => dns.resolve4(name),
};
const tally = { lookups: 0, wrong: [], slowestMs: 0 };

async function lookUp(resolver, name, pattern) {
  const begun = performance.now();
  const found = await resolvers[resolver](name).catch((error) => [error.code]);
  tally.lookups++;
  tally.slowestMs = Math.max(tally.slowestMs, Math.round(performance.now() - begun));
  if (found.length === 0 || !found.every((address) => new RegExp(`^${pattern}$`).test(address)))
    tally.wrong.push(`${new Date().toISOString()} ${resolver} ${name}: ${found}`);
}

async function main() {
  const names = Object.entries(JSON.parse(process.argv[2]));
  while (!existsSync("/tmp/stop") && performance.now() < LONGEST_RUN_MS) {
    for (const [name, pattern] of names)
      await Promise.all(Object.keys(resolvers).map((resolver) => lookUp(resolver, name, pattern)));
    writeFileSync("/tmp/tally~", JSON.stringify(tally));
    renameSync("/tmp/tally~", "/tmp/tally");
    await sleep(PAUSE_MS);
  }
}

main();

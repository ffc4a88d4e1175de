import { describe, expect, test } from "bun:test";
import { matchingLogins, readAuths } from "../../../core/images/keyring";
import { parseReference } from "../../../core/model/image-reference";

const SHA = `sha256:${"ab".repeat(32)}`;

function parsed(text: string) {
  const reference = parseReference(text);
  if ("problem" in reference) throw new Error(reference.problem);
  return reference;
}

describe("image references", () => {
  test.each([
    ["busybox", "busybox:latest", "docker.io/library/busybox:latest"],
    ["team/app:1.2", "team/app:1.2", "docker.io/team/app:1.2"],
    ["index.docker.io/busybox:1", "index.docker.io/busybox:1", "docker.io/library/busybox:1"],
    ["localhost/app", "localhost/app:latest", "localhost/app:latest"],
    ["localhost:5000", "localhost:5000", "docker.io/library/localhost:5000"],
    ["r.example:5000/a/b__c--d", "r.example:5000/a/b__c--d:latest", "r.example:5000/a/b__c--d:latest"],
    ["[::1]:5000/app:V_1", "[::1]:5000/app:V_1", "[::1]:5000/app:V_1"],
    [`app@${SHA}`, `app@${SHA}`, `docker.io/library/app@${SHA}`],
    [`app:1@${SHA}`, `app@${SHA}`, `docker.io/library/app@${SHA}`],
  ])("reads %s", (text, exact, canonical) => {
    expect(parseReference(text)).toMatchObject({ exact, canonical });
  });

  test.each([
    "",
    " app",
    "app\n",
    "app:",
    "app:-1",
    "a//b",
    "../containers/json",
    "app?force=1",
    "https://r.example/app",
    "app@sha256:abc",
    `app@${SHA}@${SHA}`,
    `app:${"t".repeat(129)}`,
    `${"a".repeat(250)}!`,
  ])("refuses %j", (text) => {
    expect(parseReference(text)).toEqual({ problem: expect.stringContaining("invalid reference format") });
  });

  test("says what is wrong where it can", () => {
    expect(parseReference("Nginx")).toEqual({ problem: expect.stringContaining("(library/Nginx) must be lowercase") });
    expect(parseReference("a".repeat(256))).toEqual({ problem: expect.stringContaining("more than 255") });
    expect(parseReference("ab".repeat(32))).toEqual({ problem: expect.stringContaining("hexadecimal") });
  });
});

describe("matching logins to images", () => {
  const matches = (addresses: string[], image: string) => {
    const auths = Object.fromEntries(addresses.map((address) => [address, { username: address, password: "p" }]));
    return matchingLogins(readAuths(auths, "test"), parsed(image)).map(({ credentials }) => credentials.username);
  };

  test.each([
    ["r.example", "r.example/app", true],
    ["https://r.example/v2/", "r.example/app", true],
    ["http://r.example/v1/team", "r.example/team/app", true],
    ["r.example/team", "r.example/other/app", false],
    ["r.example", "r.example:5000/app", false],
    ["r.example:5000", "r.example:5001/app", false],
    ["r.example", "r.example.evil/app", false],
    ["r.example", "evil.example/r.example/app", false],
    ["*.example", "r.example/app", true],
    ["eu-*.r.example", "eu-1.r.example/app", true],
    ["*.example", "a.r.example/app", false],
    ["!x.example", "r.example/app", false],
    ["[::1]:5000", "[::1]:5000/app", true],
    ["https://index.docker.io/v1/", "busybox", true],
    ["docker.io", "team/app", true],
    ["https://index.docker.io/v1/", "r.example/app", false],
  ])("%s for %s: %p", (address, image, expected) => {
    expect(matches([address], image)).toEqual(expected ? [address] : []);
  });

  test("the most specific comes first", () => {
    const order = ["r.example/team/app", "r.example/team", "r.example", "*.example"];
    expect(matches(order.toReversed(), "r.example/team/app")).toEqual(order);
  });

  test("`auth` wins over the fields, and its password may have colons", () => {
    const entries = readAuths({ "r.example": { auth: btoa("ann:a:b"), username: "x" }, empty: {}, odd: 3 }, "test");
    expect(entries).toEqual([
      { scope: "r.example", origin: "test", credentials: { username: "ann", password: "a:b" } },
    ]);
  });
});

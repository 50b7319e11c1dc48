import { join } from 'node:path';
import { systemProgram } from '../../../scripts/tools/programs.ts';
import { jumphost } from '../../support/command-line.ts';
import { Child, createWorkspace, EXECUTABLE } from '../../support/index.ts';
import { chainCases, poolCases } from '../../support/kubectl-verdicts/chains.ts';
import { compareWithKubectl } from '../../support/kubectl-verdicts/compare.ts';
import { Dice } from '../../support/kubectl-verdicts/dice.ts';
import { kubeconfigCases } from '../../support/kubectl-verdicts/kubeconfigs.ts';
import { World } from '../../support/kubectl-verdicts/world.ts';

const EXEC = 'client.authentication.k8s.io';
const CHECK = [
  'check',
  '--type',
  'kubernetes',
  'pod/any:80',
  '--connect-timeout',
  '5s',
  '--kubernetes-config-path',
];

/** A kubeconfig for a server of a new world. `user` and `cluster` are lines of YAML. */
async function written(world, user, cluster = '') {
  return `current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters:
- name: c
  cluster:
    server: https://127.0.0.1:${await world.startApiServer('server', [world.serving])}
    certificate-authority-data: ${btoa(world.authority.pem)}
    ${cluster}
users:
- name: u
  user:
    ${user}
`;
}

test('generated kubeconfigs lead to the same server, as the same user, as with kubectl', async () => {
  const world = new World();

  const { faults, counts } = await compareWithKubectl(world, await kubeconfigCases(world, 7, 60));

  expect(faults).toEqual([]);
  expect(counts.bothAgree).toBeGreaterThan(30);
});

test('certificates are trusted as kubectl trusts them', async () => {
  const [world, dice] = [new World(), new Dice('chains')];
  const chains = (await chainCases(world)).filter(
    ({ name }) => /^good|nsCertType/.test(name) || dice.chance(0.12),
  );

  const { faults, counts } = await compareWithKubectl(world, [...chains, ...(await poolCases(world))]);

  expect(faults).toEqual([]);
  expect(Math.min(counts.bothAgree, counts.bothRefuse)).toBeGreaterThan(15);
});

test.each(
  [
    [
      'a list that closes under its key',
      `exec:\n      apiVersion: ${EXEC}/v1beta1\n      command: login\n      args: [\n        "a",\n      ]`,
    ],
    ['a tagged boolean', 'token: t', 'insecure-skip-tls-verify: !!bool false'],
    ['a merge after a key', 'token: first\n    <<: {token: merged}'],
    ['a token beside a missing tokenFile', 'token: t\n    tokenFile: absent'],
    [
      "types in a plugin's extension",
      `exec: {apiVersion: ${EXEC}/v1beta1, command: login, provideClusterInfo: true}`,
      `extensions: [{name: ${EXEC}/exec, extension: {port: 8000, cache: false}}]`,
    ],
  ].map(([name, user, cluster]) => ({ name, user, cluster })),
)('$name is read as kubectl reads it', async ({ name, user, cluster }) => {
  const world = new World();
  const answer = JSON.stringify({
    kind: 'ExecCredential',
    apiVersion: `${EXEC}/v1beta1`,
    status: { token: 'minted' },
  });
  const login = `#!/bin/sh\nprintf '%s\\0' "$KUBERNETES_EXEC_INFO" "$@" > "$HOME/plugin-run"\necho '${answer}'\n`;
  const files = { config: await written(world, user, cluster), 'bin/login': login };

  expect(await compareWithKubectl(world, [{ name, files, kubeconfigs: ['config'] }])).toEqual({
    faults: [],
    counts: { bothAgree: 1 },
  });
});

test('settings for TLS that contradict each other do not matter to a plain server', async () => {
  const world = new World();
  const plain = `server: http://127.0.0.1:${await world.startApiServer('plain', [])}`;
  const files = { config: await written(world, 'token: t', `${plain}\n    insecure-skip-tls-verify: true`) };

  const { counts } = await compareWithKubectl(world, [{ name: 'plain', files, kubeconfigs: ['config'] }]);

  expect(counts).toEqual({ bothAgree: 1 });
});

test("a kubeconfig may be the shell's pipe, on the command line and in Terraform", async () => {
  const world = new World();
  const workspace = await createWorkspace(
    {
      config: await written(world, 'token: piped'),
      'main.tf': 'data "jumphost_kubernetes" "any" {\npod = "any"\nport = 80\n}',
    },
    { providers: [] },
  );
  const inShell = (script, ...args) =>
    new Child(['bash', '-c', script, ...args], { cwd: workspace.root, env: workspace.env }).finished;
  const tokensSent = () => new Set(world.calls.splice(0).map(({ headers }) => String(headers)));

  await inShell('"$0" "$@" <(sleep 0.2; cat config)', EXECUTABLE, ...CHECK);
  expect(tokensSent()).toEqual(new Set(['authorization,Bearer piped']));

  await inShell('KUBE_CONFIG_PATH=<(cat config) "$0" plan', workspace.program);
  expect(tokensSent()).toEqual(new Set(['authorization,Bearer piped']));
});

const levels = (count, line) => Array.from({ length: count }, (_, level) => line(level)).join('\n');
const nine = (level) => Array(9).fill(`*a${level}`).join();

test.each(
  [
    [
      'nine levels of aliases',
      `a0: &a0 x\n${levels(9, (n) => `a${n + 1}: &a${n + 1} [${nine(n)}]`)}`,
      'over the limit',
    ],
    [
      'nine levels of merges',
      `a0: &a0 {x: y}\n${levels(9, (n) => `a${n + 1}: &a${n + 1} {<<: [${nine(n)}]}`)}`,
      'over the limit',
    ],
    [
      'a long chain of aliases',
      `a0: &a0 x\n${levels(5000, (n) => `a${n + 1}: &a${n + 1} [*a${n}]`)}`,
      'nest deeper',
    ],
    ['15 MiB of brackets', '['.repeat(15 << 20), 'not YAML at line 1'],
    ['15 MiB of empty lists', `[${'[],'.repeat(5 << 20)}]`, 'not YAML at line 1'],
    ['one text of 5 million lines', `a: |\n${' x\n'.repeat(5 << 20)}`, 'over the limit of 1 MiB'],
    ['15 MiB of dashes', '-\n'.repeat(15 << 19), 'not YAML at line'],
  ].map(([name, text, words]) => ({ name, text, words })),
)('a kubeconfig of $name is refused under a cap on memory', async ({ text, words }) => {
  const workspace = await createWorkspace({ config: text }, { providers: [] });
  // Node takes over 512 MiB of this as it starts, without touching it.
  workspace.wrapper = [systemProgram('prlimit'), `--data=${800 << 20}`];

  const result = await jumphost(workspace, [...CHECK, join(workspace.root, 'config')]);

  expect(result).toMatchObject({ code: 1, text: expect.stringContaining(words) });
});

import { dirname, join, resolve } from 'node:path';
import { readKubeconfig } from '../../../src/legs/kubernetes/kubeconfig.ts';
import { Child, pinnedProgram } from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';
import { READABLE, UNREADABLE } from '../../support/kubeconfig-cases.ts';

async function kubectlView(files, { home }) {
  const command = [await pinnedProgram('kubectl'), 'config', 'view', '--raw', '--output=json'];
  return new Child(command, { env: { HOME: home, KUBECONFIG: files.join(':') } }).finished;
}

/** kubectl shows paths as they are written, so they are made absolute from `folder`. */
function inOurShape(view, folder) {
  const path = (text) => text && resolve(folder, text);
  const data = (text) => text && atob(text);
  const named = (what, read) =>
    new Map((view[`${what}s`] ?? []).map((item) => [item.name, read(item[what])]));
  return {
    currentContext: view['current-context'] || undefined,
    contexts: named('context', ({ cluster, user }) => ({ cluster, user })),
    clusters: named('cluster', (cluster) => ({
      server: cluster.server,
      tlsServerName: cluster['tls-server-name'],
      insecure: cluster['insecure-skip-tls-verify'] ?? false,
      caFile: path(cluster['certificate-authority']),
      caData: data(cluster['certificate-authority-data']),
      proxyUrl: cluster['proxy-url'],
      disableCompression: cluster['disable-compression'] ?? false,
    })),
    users: named('user', ({ exec, token, username, password, as, ...user }) => ({
      ...{ token, username, password, as },
      tokenFile: path(user.tokenFile),
      certificateFile: path(user['client-certificate']),
      keyFile: path(user['client-key']),
      asGroups: user['as-groups'] ?? [],
      asExtra: user['as-user-extra'] ?? {},
      exec: exec && {
        ...{ apiVersion: exec.apiVersion, command: exec.command, args: exec.args },
        ...{ installHint: exec.installHint, provideClusterInfo: exec.provideClusterInfo },
        env: Object.fromEntries(exec.env.map(({ name, value }) => [name, value])),
        needsTerminal: exec.interactiveMode === 'Always',
      },
    })),
  };
}

test.each(Object.entries(READABLE))('reads what kubectl reads: %s', async (_, texts) => {
  const machine = machineWith(Object.fromEntries(Object.entries(texts).filter(([, text]) => text !== null)));
  const files = Object.keys(texts).map((name) => join(machine.home, name));

  const { stdout, stderr } = await kubectlView(files, machine);

  expect(stderr).toBe('');
  const expected = inOurShape(JSON.parse(stdout), dirname(files.at(-1)));
  expect(expected.clusters.size).toBeGreaterThan(0);
  expect(await readKubeconfig(files, machine)).toEqual(expected);
});

test.each(Object.entries(UNREADABLE))('refuses what kubectl refuses: %s', async (_, [text, cause]) => {
  const machine = machineWith({ config: text });
  const files = [join(machine.home, 'config')];

  const problem = await refusal(readKubeconfig(files, machine));

  expect((await kubectlView(files, machine)).code).toBe(1);
  expect(problem).toMatchObject({ code: 'kubeconfig', cause: expect.stringContaining(cause) });
  expect(problem.cause).toContain(files[0]);
  expect(problem.cause).not.toContain('token-of');
});

test("a plugin's path is relative to its file, and a bare name stays for PATH", async () => {
  const user = (name, command) => `- {name: ${name}, user: {exec: {command: ${command}}}}`;
  const machine = machineWith({
    'kube/config': `users:\n${user('near', 'bin/login')}\n${user('bare', 'login')}`,
  });

  const { users } = await readKubeconfig([join(machine.home, 'kube/config')], machine);

  expect([...users.values()].map(({ exec }) => exec.command)).toEqual([
    join(machine.home, 'kube/bin/login'),
    'login',
  ]);
});

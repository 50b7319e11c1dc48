import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connectThrough, timeoutProblem } from '../../support/dialling.ts';
import { shellScript } from '../../support/credentials.ts';
import { isRunning, startEchoTarget, startHttpTarget, waitFor } from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';
import { startSocksProxy } from '../../support/other-servers.ts';
import { issueCertificate } from '../../support/tls.ts';
import {
  clusterDialer,
  dialCluster,
  ENOUGH,
  startFront,
  startNamed,
  target,
  whoAnswers,
  whoAnswersAt,
} from './helpers.ts';

const apiVersion = 'client.authentication.k8s.io/v1';
const credential = (status) => JSON.stringify({ kind: 'ExecCredential', apiVersion, status });
const DOOR = target('service', 'door');

export function loginTests(shared) {
  let cluster;
  beforeAll(async () => {
    ({ cluster } = shared);
    await cluster.expose('door', await startNamed('inside'));
    for (const user of ['certified', 'narrow']) await cluster.grant(user, ENOUGH);
  });

  const withPlugin = (script, more = {}) => ({
    ...cluster.settings,
    token: null,
    exec: { api_version: apiVersion, command: shellScript(script), ...more },
  });

  test("each of a kubeconfig's ways to log in works, as it does for kubectl", async () => {
    const [certificate, key] = [cluster.client.certificateFile, cluster.client.keyFile].map((file) =>
      readFileSync(file, 'utf8'),
    );
    const machine = machineWith({
      'kube/token': 'token-of-narrow\n',
      'kube/pki/client.crt': certificate,
      'kube/pki/client.key': key,
      'kube/pki/ca.crt': cluster.api.ca,
    });
    const plugin = (status) => ({
      exec: { apiVersion, command: '/bin/echo', args: [credential(status)], interactiveMode: 'Never' },
    });
    const users = [
      { token: 'token-of-narrow' },
      { tokenFile: 'token' },
      { 'client-certificate': 'pki/client.crt', 'client-key': 'pki/client.key' },
      { 'client-certificate-data': btoa(certificate), 'client-key-data': btoa(key) },
      plugin({ token: 'token-of-narrow' }),
      plugin({ clientCertificateData: certificate, clientKeyData: key }),
      { token: 'token-of-narrow', ...plugin({ token: 'is-never-asked-for' }) },
      { token: cluster.api.token, as: 'narrow' },
    ];

    for (const user of users) {
      const authority = { 'certificate-authority': 'pki/ca.crt', 'certificate-authority-data': undefined };
      const file = join(machine.home, 'kube/config');
      writeFileSync(file, cluster.kubeconfig(user, authority));
      const link = await dialCluster({ config_path: '~/kube/config' }, machine);
      const kubectl = await cluster.kubectlForward('service/door', 80, { file });

      expect([user, await whoAnswers(link, DOOR), await whoAnswersAt(kubectl)]).toEqual([
        user,
        'inside',
        'inside',
      ]);
    }
  });

  test('a kubeconfig that impersonates gets only the rights of that user', async () => {
    const machine = machineWith({
      config: cluster.kubeconfig({ token: cluster.api.token, as: 'zoë', 'as-groups': ['a', 'b'] }),
    });
    const link = await dialCluster({ config_path: 'config' }, machine);

    expect((await refusal(connectThrough(link, DOOR))).cause).toContain('The user "zoë" lacks');
  });

  test('a plugin runs once for many connections, and again when its token has expired', async () => {
    const machine = machineWith();
    const [runs, answer] = ['runs', 'answer'].map((name) => join(machine.home, name));
    const expiring = (ms) =>
      credential({ token: cluster.api.token, expirationTimestamp: new Date(Date.now() + ms) });
    const lines = () => readFileSync(runs, 'utf8').trim().split('\n');
    writeFileSync(answer, expiring(-1000));
    const script = `echo "$1 $WORD $KUBERNETES_EXEC_INFO" >> ${runs}; cat ${answer}`;
    const link = await dialCluster(withPlugin(script, { args: ['$HOME;'], env: { WORD: 'word' } }), machine);
    writeFileSync(answer, expiring(3_600_000));

    await Promise.all(Array.from({ length: 10 }, () => whoAnswers(link, DOOR)));

    const info = JSON.stringify({ kind: 'ExecCredential', apiVersion, spec: { interactive: false } });
    expect(lines()).toEqual([`$HOME; word ${info}`, `$HOME; word ${info}`]);
  });

  test('a token that is revoked is replaced, and no connection fails', async () => {
    const accounts = '/api/v1/namespaces/default/serviceaccounts';
    await cluster.api.call('POST', accounts, { metadata: { name: 'robot' } });
    await cluster.grant('system:serviceaccount:default:robot', ENOUGH);
    const { status } = JSON.parse(await cluster.api.call('POST', `${accounts}/robot/token`, { spec: {} }));
    const machine = machineWith({ answer: credential({ token: status.token }) });
    const dialer = await clusterDialer(withPlugin(`cat ${machine.home}/answer`), machine);
    const link = await dialer.dial();

    writeFileSync(join(machine.home, 'answer'), credential({ token: cluster.api.token }));
    await cluster.api.call('DELETE', `${accounts}/robot`);

    // The server remembers a good token for a while.
    await waitFor('the renewal', async () => {
      expect(await whoAnswers(link, DOOR)).toBe('inside');
      return dialer.log.filter((line) => line.startsWith('Got credentials')).length === 2;
    });
  });

  test('a failed login names its cause, and shows no secret', async () => {
    const expired = `e30.${Buffer.from('{"exp":1600000000}').toString('base64url')}.SECRET`;
    const stranger = await issueCertificate('stranger');
    const [theirCertificate, theirKey, ourKey] = [
      stranger.certificateFile,
      stranger.keyFile,
      cluster.client.keyFile,
    ].map((file) => readFileSync(file, 'utf8'));
    const changed = (settings) => ({ ...cluster.settings, ...settings });
    const web = await startHttpTarget('<html>');
    const cases = [
      [changed({ token: 'SECRET' }), 'cluster-login-refused', 'did not accept the token.'],
      [changed({ token: expired }), 'cluster-login-refused', 'which expired at 2020-09-13T12:26:40'],
      [changed({ token: null }), 'cluster-login-refused', 'there are none'],
      [changed({ token: 'SECRET\r\nHost: other' }), 'cluster-credentials', 'line break'],
      [
        changed({ token: null, client_certificate: theirCertificate, client_key: theirKey }),
        'cluster-login-refused',
        'the client certificate',
      ],
      [
        changed({ client_certificate: theirCertificate, client_key: ourKey }),
        'cluster-credentials',
        'does not belong',
      ],
      [changed({ cluster_ca_certificate: stranger.ca }), 'cluster-certificate', 'not trusted'],
      [changed({ cluster_ca_certificate: null }), 'cluster-certificate', 'not trusted'],
      [changed({ tls_server_name: 'other.test' }), 'cluster-certificate', 'other.test'],
      [
        changed({ host: `https://127.0.0.1:${(await startEchoTarget()).port}` }),
        'cluster-unreachable',
        'does not speak TLS',
      ],
      [changed({ host: web.url }), 'cluster-unreachable', 'does not answer as a Kubernetes API server'],
      [
        withPlugin('echo "$KEY: please log in" >&2; exit 3', { env: { KEY: 'SECRET' } }),
        'cluster-credentials',
        '[redacted]: please log in',
      ],
      [withPlugin('echo SECRET'), 'cluster-credentials', 'printed no JSON'],
      [withPlugin(`echo '${credential({})}'`), 'cluster-credentials', 'neither a token nor'],
      [
        withPlugin(`echo '${credential({ token: 'SECRET' })}'`, { api_version: `${apiVersion}beta1` }),
        'cluster-credentials',
        'answered in the version',
      ],
      [
        withPlugin(`echo '${credential({ token: 'SECRET' })}'`),
        'cluster-login-refused',
        'did not accept the token',
      ],
      [withPlugin('', { command: 'no-such-plugin' }), 'cluster-credentials', 'was not found'],
    ];

    for (const [settings, code, words] of cases) {
      const problem = await refusal(dialCluster(settings));
      expect(problem).toMatchObject({ code, cause: expect.stringContaining(words), transient: false });
      expect(JSON.stringify(problem)).not.toContain('SECRET');
    }
  });

  test("Rancher's 403 for an unknown token is a refused login", async () => {
    const message =
      'clusters.management.cattle.io "c-1" is forbidden: User "system:unauthenticated" cannot get resource "clusters" in API group "management.cattle.io" at the cluster scope';
    const body = JSON.stringify({ kind: 'Status', message });
    const front = await startFront(cluster, (_, socket) =>
      socket.end(`HTTP/1.1 403 Forbidden\r\nContent-Length: ${body.length}\r\n\r\n${body}`),
    );

    expect(await refusal(dialCluster({ ...cluster.settings, ...front }))).toMatchObject({
      code: 'cluster-login-refused',
      cause: expect.stringContaining('did not accept the token'),
    });
  });

  test('a plugin that hangs is ended with the dial', async () => {
    const machine = machineWith();
    const pidFile = join(machine.home, 'pid');
    const dialer = await clusterDialer(
      withPlugin(`echo $$ > ${pidFile}.new; mv ${pidFile}.new ${pidFile}; exec sleep 600`),
      machine,
    );

    const problem = await timeoutProblem(
      dialer,
      waitFor('the plugin', () => existsSync(pidFile)),
    );

    expect(problem).toMatchObject({
      code: 'cluster-credentials',
      cause: expect.stringContaining('did not finish'),
    });
    await waitFor('the plugin to end', () => !isRunning(Number(readFileSync(pidFile, 'utf8'))));
  });

  test('`insecure` and a proxy work', async () => {
    const insecure = await dialCluster({
      ...cluster.settings,
      cluster_ca_certificate: null,
      tls_server_name: null,
      insecure: true,
    });
    const proxy = `127.0.0.1:${await startSocksProxy({ user: 'user', password: 'right' })}`;
    const proxied = await dialCluster({ ...cluster.settings, proxy_url: `socks5://user:right@${proxy}` });

    expect([await whoAnswers(insecure, DOOR), await whoAnswers(proxied, DOOR)]).toEqual(['inside', 'inside']);
    const refused = await refusal(
      dialCluster({ ...cluster.settings, proxy_url: `socks5://user:wrong@${proxy}` }),
    );
    expect(refused).toMatchObject({ code: 'proxy', bastionSetting: ['kubernetes'] });
  });

  test('each missing permission is named exactly, and what is enough for kubectl is enough', async () => {
    const settings = { ...cluster.settings, token: 'token-of-kubectl-only' };
    const lacks = async (to, verb, resource) => {
      const problem = await refusal(connectThrough(await dialCluster(settings), to));
      expect(problem).toMatchObject({
        code: 'cluster-forbidden',
        cause: `The user "kubectl-only" lacks the verb "${verb}" on "${resource}" in the namespace "default".`,
      });
      return problem.remedy;
    };

    await lacks(target('pod', 'door-0'), 'get', 'pods');
    await lacks(DOOR, 'get', 'services');
    await cluster.grant('kubectl-only', { services: ['get'] });
    await lacks(DOOR, 'list', 'pods');
    await cluster.grant('kubectl-only', { pods: ['get', 'list'] });
    expect(await lacks(DOOR, 'create', 'pods/portforward')).toContain(
      'resources: ["pods/portforward"], verbs: ["get", "create"]',
    );

    await cluster.grant('kubectl-only', { 'pods/portforward': ['create'] });
    const kubectl = await cluster.kubectlForward('service/door', 80, { user: { token: settings.token } });
    expect(await whoAnswersAt(kubectl)).toBe('inside');
    expect(await whoAnswers(await dialCluster(settings), DOOR)).toBe('inside');
  });
}

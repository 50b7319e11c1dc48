import { identityOf } from '../../../src/model/route.ts';
import { recordOf, settingsFromRecord } from '../../../src/provider/resume/record.ts';
import { UNKNOWN } from '../../../src/model/schema.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { machineWith, refusal } from '../../support/machine.ts';
import { plain } from '../../support/kubeconfig-cases.ts';

const teleport = (name) =>
  plain('a').replace(
    'token: token-of-a',
    `exec: {apiVersion: client.authentication.k8s.io/v1, command: tsh, args: [--kube-cluster=${name}]}`,
  );
const FILES = {
  a: plain('a'),
  b: plain('b'),
  '.kube/config': plain('home'),
  'a-rebuilt': plain('a').replace(/data: .*/, `data: ${btoa('-----BEGIN CERTIFICATE-----\nBBBB\n')}`),
  'a-other-user': plain('a').replace('token-of-a', 'another'),
  'no-current': plain('a', ''),
  'no-user': plain('a').replace('user: a', 'user: gone'),
  gcp: plain('a').replace('token: token-of-a', 'auth-provider: {name: gcp}'),
  'teleport-1': teleport('one'),
  'teleport-2': teleport('two'),
};

function routeOf(kubernetes, env = {}, flat = {}, options = {}) {
  return resolveRoute({ ...flat, kubernetes }, 'provider', machineWith(FILES, env), {
    lastLeg: 'kubernetes',
    ...options,
  });
}
const specOf = async (...args) => (await routeOf(...args)).paths[0].at(-1);

test.each([
  [{ config_path: '~/a' }, {}, 'a', 'a'],
  [{ config_paths: ['b', 'a'] }, {}, 'b', 'b'],
  [{ config_paths: ['b', 'a'], config_context: 'a' }, { KUBE_CTX: 'b' }, 'a', 'a'],
  [undefined, { KUBE_CONFIG_PATH: 'a', KUBE_CONFIG_PATHS: 'b' }, 'a', 'a'],
  [undefined, { KUBE_CONFIG_PATHS: 'a::b', KUBE_CTX: 'b', KUBE_HOST: '' }, 'b', 'b'],
  [{ config_paths: ['a', 'b'] }, { KUBE_CTX_CLUSTER: 'b' }, 'b', 'a'],
  [{ config_paths: ['a', 'b'] }, { KUBE_CTX_AUTH_INFO: 'b' }, 'a', 'b'],
  [{ config_path: 'a', token: 'token-of-block' }, { KUBE_TOKEN: 'other' }, 'a', 'block'],
  [{ config_path: 'no-user' }, { KUBE_TOKEN: 'token-of-variable\n' }, 'a', 'variable'],
  [undefined, { KUBE_HOST: 'c.example.com:6443/', KUBE_TOKEN: 'token-of-c' }, 'c', 'c'],
])('%j with %j leads to the cluster %s as %s', async (block, env, cluster, user) => {
  expect(await specOf(block, env)).toMatchObject({
    server: `https://${cluster}.example.com:6443`,
    serverName: `${cluster}.example.com`,
    login: { token: { text: `token-of-${user}` } },
  });
});

test.each([
  [undefined, {}, 'no-cluster', '~/.kube/config is never read'],
  [{}, { KUBECONFIG: 'a' }, 'no-cluster', 'KUBECONFIG is never read'],
  [{ host: 'https://a', config_context: 'a' }, {}, 'no-cluster', 'no kubeconfig is named'],
  [{ config_path: 'absent' }, {}, 'kubeconfig', 'absent does not exist'],
  [{ config_path: '.kube' }, {}, 'kubeconfig', 'it is a folder'],
  [
    { config_paths: ['a', 'b'], config_context: 'c' },
    {},
    'kubeconfig',
    'no context "c". Use one of its contexts: "a", "b".',
  ],
  [{ config_path: 'no-current' }, {}, 'kubeconfig', 'has no `current-context`'],
  [{ config_path: 'no-user' }, {}, 'kubeconfig', 'has no user "gone"'],
  [{ config_path: 'gcp' }, {}, 'kubeconfig', '`auth-provider` "gcp"'],
  [{ config_path: 'a' }, { KUBE_INSECURE: 'perhaps' }, 'invalid-setting', 'KUBE_INSECURE'],
  [{ config_path: 'a' }, { KUBE_CLUSTER_CA_CERT_DATA: 'LS0tLS1C' }, 'invalid-setting', 'base64decode()'],
  [{ host: 'https://user:word@a' }, {}, 'invalid-setting', 'no user or password'],
  [{ config_path: 'a', through: 'ssh' }, {}, 'no-bastion', 'hostname'],
])('%j with %j is refused: %s, %s', async (block, env, code, words) => {
  const problem = await refusal(routeOf(block, env));

  expect(problem.code).toBe(code);
  expect(`${problem.cause} ${problem.remedy}`).toContain(words);
});

test('no credentials go to a server without TLS', async () => {
  expect(JSON.stringify(await specOf({ host: 'http://a:8001', token: 'secret' }))).not.toContain('secret');
});

test('a cluster is its server and authority, and not its user or its file', async () => {
  const names = ['a', 'b', 'a-rebuilt', 'teleport-1', 'teleport-2', 'a-other-user'];
  const routes = await Promise.all(names.map((config_path) => routeOf({ config_path })));

  expect(new Set(routes.map(identityOf)).size).toBe(5);
  expect(identityOf(routes.at(-1))).toEqual(identityOf(routes[0]));
  // Ports derive from it.
  expect(identityOf(routes[0])).toBe('https://a.example.com:6443 with the authority 63c1dd951ffedf6f');
});

const BASTION = { hostname: 'bastion', username: 'me' };
const SSM = { aws_ssm: { instance_id: 'i-0123456789abcdef0', region: 'eu-west-1' } };
const PROXY = { HTTPS_PROXY: 'http://proxy:3128' };

test.each([
  [{}, {}, {}, []],
  [{}, {}, BASTION, ['ssh']],
  [{}, { JUMPHOST_HOSTNAME: 'bastion', JUMPHOST_USERNAME: 'me' }, {}, ['ssh']],
  [{ through: 'direct' }, {}, BASTION, []],
  [{}, {}, SSM, ['aws-ssm']],
  [{}, {}, { ...SSM, ...BASTION }, ['aws-ssm', 'ssh']],
  [{ through: 'ssm' }, {}, { ...SSM, ...BASTION }, ['aws-ssm']],
  [{}, PROXY, {}, ['proxy']],
  [{}, { ...PROXY, NO_PROXY: '.example.com' }, {}, []],
  [{}, PROXY, BASTION, ['ssh']],
  [{ proxy_url: 'http://inside:3128' }, {}, BASTION, ['ssh', 'proxy']],
])('%j with %j and %j stands on %j', async (block, env, flat, kinds) => {
  const { paths } = await routeOf({ config_path: 'a', ...block }, env, flat);

  expect(paths[0].map(({ kind }) => kind)).toEqual([...kinds, 'kubernetes']);
});

test('`direct` skips the bastion, and keeps the cluster', async () => {
  const { paths } = await routeOf({ config_path: 'a' }, {}, BASTION, { direct: true });

  expect(paths[0].map(({ kind }) => kind)).toEqual(['direct', 'kubernetes']);
});

test('a record holds no secret, and the token of a new cluster is not lent to the old one', () => {
  const exec = { api_version: 'v', command: 'login', args: ['SECRET'], env: { A: 'SECRET' } };
  const secrets = { token: 'SECRET', client_key: 'SECRET', proxy_url: 'http://a:SECRET@b' };
  expect(JSON.stringify(recordOf({ kubernetes: { host: 'https://old', ...secrets, exec } }))).not.toContain(
    'SECRET',
  );

  const record = recordOf({ kubernetes: { host: 'https://old', token: 'old' } });
  expect(settingsFromRecord(record, { kubernetes: { host: UNKNOWN, token: 'new' } })).toEqual({
    kubernetes: { host: 'https://old' },
  });
});

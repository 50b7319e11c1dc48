import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Attempt } from '../../../src/dial/attempt.ts';
import { checkTarget } from '../../../src/dial/check-target.ts';
import { fetchToken } from '../../../src/legs/azure-bastion/tokens.ts';
import { problemOf } from '../../../src/model/problem.ts';
import { identityOf } from '../../../src/model/route.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { fakeAzureCli, loggedInScript, loginsOf } from '../../support/azure-logins.ts';
import {
  BASTION_ID,
  CLIENT,
  CLUSTER_ID,
  FEDERATED,
  registerCertificate,
  startAzure,
  SUBSCRIPTION,
  TENANT,
  VM_ADDRESS,
  VM_ID,
} from '../../support/azure.ts';
import { connectThrough, dialerFor, echoThrough, timeoutProblem } from '../../support/dialling.ts';
import {
  generateKey,
  program,
  scratchFolder,
  startEchoTarget,
  startSshd,
  startTcpTarget,
  waitFor,
} from '../../support/index.ts';
import { faultsBefore } from '../../support/fault-proxy.ts';
import { machineWith, refusal } from '../../support/machine.ts';
import { issueCertificate } from '../../support/tls.ts';

const ECHO = { host: 'localhost', port: 7 };
const ALONE = { lastLeg: 'azure-bastion' };
let echo;

beforeAll(async () => {
  echo = await startEchoTarget();
});

const startWithEcho = (resources = {}, hostname?) =>
  startAzure({ ports: { 7: echo.port, 22: echo.port, 443: echo.port }, ...resources }, hostname);
const block = (settings = {}) => ({
  azure_bastion: { bastion_id: BASTION_ID, target_id: VM_ID, ...settings },
});
const dialerWith = (env, settings = {}, files = {}) =>
  dialerFor(block(settings), machineWith(files, env), ALONE);
const dial = async (env, settings?, files?) => (await dialerWith(env, settings, files)).dial();
const check = (link, target = ECHO) =>
  Attempt.run(AbortSignal.timeout(60_000), { limitMs: 60_000 }, (attempt) =>
    checkTarget(link, target, attempt),
  );
const said = ({ code, cause, remedy, transient }) =>
  `${code}${transient ? ', transient' : ''}: ${cause} ${remedy}`;

async function ping(link, target = ECHO) {
  const stream = await connectThrough(link, target);
  stream.write('ping');
  const [answer] = await once(stream, 'data');
  stream.destroy();
  return String(answer);
}

describe('credentials', () => {
  test('are found in the order of hashicorp/azurerm', async () => {
    const azure = await startAzure();
    const succeeds = (env) =>
      dial(env).then(Boolean, (error) =>
        problemOf(error).code === 'internal' ? Promise.reject(error) : false,
      );

    const { found, expected } = await loginsOf(azure, succeeds);

    expect(found).toEqual(expected);
  });

  test('the block wins over the variables, also where it turns a switch off', async () => {
    const azure = await startAzure();
    const env = { ...azure.cloudEnv, ARM_CLIENT_ID: TENANT, ARM_USE_MSI: 'true' };
    const utf16 = Buffer.from(`\uFEFF${FEDERATED}powershell\r\n`, 'utf16le');

    await dial(
      env,
      { tenant_id: TENANT, client_id: CLIENT, use_oidc: true, oidc_token_file_path: 'token' },
      { token: utf16 },
    );

    expect(azure.entra.logins).toEqual(['powershell']);
    expect(said(await refusal(dial(env, { use_msi: false })))).toMatch('No credentials were found');
  });

  test('a token is kept, and renewed from a replaced file when it is refused or about to expire', async () => {
    const azure = await startWithEcho();
    const file = join(scratchFolder(), 'token');
    writeFileSync(file, `${FEDERATED}first`);
    const link = await dial(
      { ...azure.env, ARM_CLIENT_SECRET: '' },
      { use_oidc: true, oidc_token_file_path: file },
    );
    await ping(link);
    writeFileSync(file, `${FEDERATED}second`);
    azure.entra.lifetimeSeconds = 3;
    azure.entra.tokens.clear();

    expect(await ping(link)).toBe('ping');
    expect(azure.entra.logins).toEqual(['first', 'second']);

    // The stand-in goes on taking that token, so only its stated end can cause a third login.
    for (const token of azure.entra.tokens.keys()) azure.entra.tokens.set(token, Infinity);
    await waitFor('a renewal', async () => (await ping(link)) && azure.entra.logins.length === 3);
  });

  test('each failure names its cause, and no secret', async () => {
    const azure = await startAzure();
    const archive = await (await registerCertificate(azure))('right');
    const signedOut = fakeAzureCli('echo "Please run az login, $ARM_CLIENT_SECRET" >&2; exit 1').env;
    const oidc = { ARM_CLIENT_SECRET: '', ARM_USE_OIDC: 'true' };
    const hidden = 'hidden-value';
    const cases = [
      [{ ARM_CLIENT_SECRET: hidden }, /^azure-credentials: .*AADSTS7000215.*not its id/],
      [{ ARM_TENANT_ID: CLIENT }, /AADSTS90002/],
      [{ ARM_TENANT_ID: '../other' }, /ARM_TENANT_ID is not valid/],
      [{ ARM_USE_MSI: 'yes', ARM_CLIENT_SECRET: '' }, /ARM_USE_MSI is not valid/],
      [
        { ARM_USE_MSI: 'true', ARM_CLIENT_SECRET: '', ARM_CLIENT_ID: TENANT },
        /Identity not found.*set client_id/,
      ],
      [{ ARM_CLIENT_CERTIFICATE_PATH: archive, ARM_CLIENT_CERTIFICATE_PASSWORD: hidden }, /Invalid password/],
      [{ ARM_CLIENT_CERTIFICATE_PATH: azure.env.SSL_CERT_FILE }, /cannot be read.*makes one from PEM/],
      [{ ARM_CLIENT_CERTIFICATE_PATH: 'absent.pfx' }, /does not exist/],
      [{ ...oidc, ARM_OIDC_TOKEN_FILE_PATH: 'token' }, /AADSTS700027.*federated credential/],
      [oidc, /id-token: write/],
      [
        { ...oidc, ARM_OIDC_REQUEST_URL: `${azure.url}/github`, ARM_OIDC_REQUEST_TOKEN: hidden },
        /no OIDC token \(status 403/,
      ],
      [
        { ...signedOut, ARM_TENANT_ID: '' },
        /tenant_id \(ARM_TENANT_ID\) is not set.*Please run az login.*ARM_ variables/s,
      ],
      [
        { PATH: scratchFolder(), ARM_USE_CLI: '', ARM_CLIENT_SECRET: '' },
        /\(az\) was not found.*ARM_ variables/,
      ],
      [
        { SSL_CERT_FILE: (await issueCertificate('localhost')).caFile },
        /^azure-unreachable: .*not trusted.*SSL_CERT_FILE/,
      ],
    ];

    for (const [env, expected] of cases) {
      const words = said(await refusal(dial({ ...azure.env, ...env }, {}, { token: hidden })));
      expect(words).toMatch(expected);
      expect([words.includes(hidden), azure.secretsIn(words)]).toEqual([false, []]);
    }
  });

  test.each([
    [undefined, 'login.microsoftonline.com', 'management.azure.com', 'pas.windows.net'],
    ['USGovernment', 'login.microsoftonline.us', 'management.usgovcloudapi.net', 'pasff.usgovcloudapi.net'],
    ['china', 'login.chinacloudapi.cn', 'management.chinacloudapi.cn', 'pas.chinacloudapi.cn'],
  ])('the environment %s has its own hosts', async (environment, login, manager, ssh) => {
    const application = { tenant_id: 'contoso.test', client_id: CLIENT, client_secret: 'secret' };
    const settings = block({ ...application, environment, entra_login: true });
    const [[{ cloud, sshScope, credential }]] = (await resolveRoute(settings, 'bastion', machineWith()))
      .paths;
    // MSAL has rules of its own for these hosts. Nothing leaves this process.
    const asked = [];
    const request = async ({ url }) => (
      asked.push(url.origin + url.pathname),
      { status: 200, body: '{"access_token": "a", "expires_in": 60}' }
    );

    await fetchToken(credential, { transport: { request }, endpoints: cloud, scope: sshScope, secrets: [] });

    expect(asked).toEqual([`https://${login}/contoso.test/oauth2/v2.0/token`]);
    expect(cloud.resourceManager).toBe(`https://${manager}`);
    expect(sshScope).toBe(`https://${ssh}/CheckMyAccess/Linux/.default`);
  });
});

describe('targets', () => {
  const byAddress = { target_id: null, target_ip: VM_ADDRESS };
  const cluster = { target_id: CLUSTER_ID };

  test('a VM by id or address, and a cluster, are reached', async () => {
    const azure = await startWithEcho();

    await ping(await dial(azure.env), { host: 'JumpBox', port: 7 });
    await ping(await dial(azure.env, byAddress), { host: VM_ADDRESS, port: 22 });
    await ping(await dial(azure.env, cluster), { host: azure.resources.clusterHost, port: 443 });

    expect(azure.bastion.reached).toEqual([
      VM_ID,
      expect.stringMatching(/bh-hostConnect\/10.0.0.4$/),
      CLUSTER_ID,
    ]);
    await azure.sessionsDeleted();
  });

  test('equal names in two subscriptions do not share a port', async () => {
    const identityIn = async (subscription) => {
      const [bastion_id, target_id] = [BASTION_ID, VM_ID].map((id) => id.replace(SUBSCRIPTION, subscription));
      return identityOf(
        await resolveRoute(block({ bastion_id, target_id }), 'bastion', machineWith(), ALONE),
      );
    };

    expect(await identityIn('prod')).not.toBe(await identityIn('staging'));
    expect(await identityIn('prod')).toBe(await identityIn('PROD'));
  });

  test('each refusal names its cause and remedy, and leaves no session', async () => {
    const azure = await startWithEcho();
    const usual = { ...azure.resources };
    const { dnsName } = usual.bastion;
    const cases = [
      [{ sku: 'Basic' }, {}, /^azure-refused: .*SKU Basic.*sku = "Standard"/],
      [{ sku: 'Developer' }, {}, /SKU Developer/],
      [{ sku: 'Premium', bastion: { dnsName } }, {}, /native client support off.*tunneling_enabled = true/],
      [{ bastion: { enableTunneling: true } }, {}, /transient: .*no DNS name yet/],
      [{ bastion: { dnsName, enableTunneling: true } }, byAddress, /ip_connect_enabled = true/],
      [{}, byAddress, /only the ports 22 and 3389, and not 7.*jumphost_ssh/],
      [{ denied: [BASTION_ID] }, {}, /^azure-denied: .*bastionHosts\/hub.*role Reader/],
      [{ denied: [VM_ID] }, {}, /^azure-denied: .*virtualMachines\/jumpbox.*role Reader/],
      [{ denied: ['nic'] }, {}, /^azure-denied: .*No read access.*network interface/],
      [{}, { target_id: `${VM_ID}2` }, /^azure-refused: .*not found.*Check `target_id`/],
      [{ isRunning: false }, {}, /^azure-target, transient: The VM jumpbox is deallocated. Start it/],
      [{ isRunning: false }, cluster, /The cluster private is stopped/],
      [{ ports: {} }, {}, /^target-unreachable, transient: .*port 7 of jumpbox.*network security groups/],
      [{}, {}, /reaches only jumpbox.*db.internal:7.*jumphost_ssh/, { host: 'db.internal', port: 7 }],
      [
        {},
        cluster,
        /is private.privatelink.azmk8s.test.*other.azmk8s.test:443/,
        { host: 'other.azmk8s.test', port: 443 },
      ],
    ];

    for (const [resources, settings, expected, target] of cases) {
      Object.assign(azure.resources, usual, resources);
      const words = said(await refusal(dial(azure.env, settings).then((link) => check(link, target))));
      expect(words).toMatch(expected);
      expect(azure.secretsIn(words)).toEqual([]);
    }
    expect(azure.bastion.reached).toEqual([]);
    await azure.sessionsDeleted();
  });

  test('a bastion and a cluster that the run replaces are found again, and a VM that it stops is named', async () => {
    const azure = await startWithEcho();
    const old = await faultsBefore(azure.bastionPort);
    azure.resources.bastion.dnsName = `localhost:${old.port}`;
    const [toVm, toCluster] = [await dial(azure.env), await dial(azure.env, cluster)];
    old.admit('reset');
    azure.resources.bastion.dnsName = `localhost:${azure.bastionPort}`;
    azure.resources.clusterHost = 'new.azmk8s.test';

    expect([await ping(toVm), await ping(toCluster, { host: 'new.azmk8s.test', port: 443 })]).toEqual([
      'ping',
      'ping',
    ]);
    azure.resources.isRunning = false;
    expect(await refusal(check(toVm))).toMatchObject({ code: 'azure-target' });
  });

  test('a client that half-closes still gets its answer', async () => {
    const target = await startTcpTarget((socket) =>
      socket.once('data', () => setTimeout(() => socket.end('late'), 100)),
    );
    const azure = await startAzure({ ports: { 7: target.port } });

    expect(await text((await connectThrough(await dial(azure.env), ECHO)).end('question'))).toBe('late');
  });

  test('every request goes through HTTPS_PROXY', async () => {
    const azure = await startWithEcho({}, 'azure.test');
    const asked = new Set();
    const proxy = await startTcpTarget((socket) =>
      socket.once('data', (request) => {
        const [, address, port] = /^CONNECT (azure.test:(\d+))/.exec(request);
        asked.add(address);
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        socket.pipe(connect(Number(port), '127.0.0.1').on('error', () => socket.destroy())).pipe(socket);
      }),
    );

    expect(await ping(await dial({ ...azure.env, HTTPS_PROXY: `127.0.0.1:${proxy.port}` }))).toBe('ping');

    await azure.sessionsDeleted();
    expect([...asked]).toEqual([new URL(azure.url).host, azure.resources.bastion.dnsName]);
  });
});

describe('sessions', () => {
  test('overlapping connections have one each, and closing the link deletes them all', async () => {
    const azure = await startWithEcho();
    const link = await dial(azure.env);
    await Promise.all([1, 2, 3].map(() => connectThrough(link, ECHO)));
    expect(azure.bastion.sessions.size).toBe(3);

    await link.close();

    expect(azure.bastion.sessions.size).toBe(0);
  });

  test.each(['101 then 400', 'no Upgrade header'])(
    'after "%s", the connection gets a new one',
    async (fault) => {
      const azure = await startWithEcho();
      azure.bastion.upgradeFaults.push(fault);

      expect(await ping(await dial(azure.env))).toBe('ping');

      await azure.sessionsDeleted();
      expect(azure.bastion.tokens).toHaveLength(4);
    },
  );

  test('one is deleted after a refusal that quotes its URL, a timeout and a cut', async () => {
    const azure = await startWithEcho();
    const dialer = await dialerWith(azure.env);
    const link = await dialer.dial();
    azure.bastion.upgradeFaults.push('refusal', 'refusal', 'silence');

    const refused = await refusal(connectThrough(link, ECHO));
    const isStuck = waitFor('the upgrade', () => azure.bastion.upgradeFaults.length === 0);
    const timedOut = await timeoutProblem({ dial: (signal) => connectThrough(link, ECHO, signal) }, isStuck);
    await connectThrough(link, ECHO);
    azure.bastion.dropConnections();

    await azure.sessionsDeleted();
    expect(refused.cause).toMatch('No access to /webtunnelv2/[redacted]');
    expect(timedOut.cause).toMatch('did not answer in time');
    expect(azure.secretsIn(JSON.stringify([refused, timedOut, dialer]))).toEqual([]);
  });

  test('one is deleted that is made only after its connection was cancelled', async () => {
    const azure = await startWithEcho();
    const link = await dial(azure.env);
    const [cancel, answer] = [new AbortController(), Promise.withResolvers()];
    azure.bastion.apiFaults.push(() => (cancel.abort(), answer.promise));

    expect(await connectThrough(link, ECHO, cancel.signal).catch(problemOf)).toMatchObject({
      code: 'cancelled',
    });
    answer.resolve();
    await link.close();

    expect([azure.bastion.tokens.length, azure.bastion.sessions.size]).toEqual([2, 0]);
  });

  test('none is made for a connection that was still opening when the link closed', async () => {
    const azure = await startWithEcho();
    const link = await dial(azure.env);
    const closed = Promise.withResolvers();
    azure.bastion.apiFaults.push(() => closed.resolve(link.close()));

    const outcome = await connectThrough(link, ECHO).then(() => 'connected', problemOf);
    await closed.promise;

    expect([outcome.code, azure.bastion.tokens.length]).toEqual(['connection-lost', 2]);
    await azure.sessionsDeleted();
  });

  test.each([
    [1, 0],
    [2, 1],
  ])('after %i failures to delete one, %i is left, and warned of', async (failures, left) => {
    const azure = await startWithEcho();
    const dialer = await dialerWith(azure.env);
    const link = await dialer.dial();
    await connectThrough(link, ECHO);
    azure.bastion.apiFaults.push(...Array(failures).fill(() => [500]));

    await link.close();

    expect(azure.bastion.sessions.size).toBe(left);
    expect(dialer.warnings.map(said)).toEqual(
      Array(left).fill(expect.stringMatching(/could not be deleted.*500/)),
    );
    expect(azure.secretsIn(JSON.stringify(dialer))).toEqual([]);
  });
});

describe('SSH', () => {
  let authority, sshd;

  beforeAll(async () => {
    authority = await generateKey();
    sshd = await startSshd({ config: [`TrustedUserCAKeys ${authority.file}.pub`] });
  });

  const logIn = async (settings, machine) => (await dialerFor(settings, machine)).dial();

  test("entra_login logs an application in as its certificate's user", async () => {
    const azure = await startAzure({ ports: { 22: sshd.port } });
    azure.entra.ssh = {
      authorityFile: authority.file,
      principal: `${sshd.username.toUpperCase()},${sshd.username}`,
    };

    const link = await logIn(block({ entra_login: true }), machineWith({}, azure.env));

    expect(await echoThrough(link)).toBe('ping');
    expect(sshd.log()).toMatch(/Accepted publickey .* RSA-CERT .* ID entra/);
    await link.close();
    expect(azure.bastion.sessions.size).toBe(0);

    azure.entra.ssh.authorityFile = (await generateKey()).file;
    const refused = await refusal(logIn(block({ entra_login: true }), machineWith({}, azure.env)));
    expect(said(refused)).toMatch(/^login-refused: .*Virtual Machine User Login/s);
    await azure.sessionsDeleted();
  });

  test('entra_login has the Azure CLI sign the key of a person, and leaves no file', async () => {
    const azure = await startAzure({ ports: { 22: sshd.port } });
    const sign = `${await program('ssh-keygen')} -q -s ${authority.file} -I person -n ${sshd.username} "$4"`;
    const cli = fakeAzureCli(
      `[ "$1 $2" = "ssh cert" ] && ${sign} && cat "\${4%.pub}-cert.pub" | cut -d' ' -f1,2 > "$4.signed" && mv "$4.signed" "$6"\n${loggedInScript(azure)}`,
    );

    await logIn(block({ entra_login: true }), machineWith({}, { ...azure.cloudEnv, ...cli.env }));

    expect(sshd.log()).toMatch(/Accepted publickey .* RSA-CERT .* ID person/);
    const [, folder] = /--public-key-file (\S+)\/key.pub/.exec(cli.calls());
    expect(() => readdirSync(folder)).toThrow('ENOENT');
  });

  test("a VM's host key is demanded again, and a VM that replaced it may have another", async () => {
    const other = await startSshd({ key: sshd.key });
    const azure = await startAzure({ ports: { 22: sshd.port } });
    const machine = machineWith({}, azure.env);
    const settings = { ...block(), username: sshd.username, private_key_file: sshd.key.file };
    await logIn(settings, machine);
    azure.resources.ports[22] = other.port;

    expect(await refusal(logIn(settings, machine))).toMatchObject({ code: 'host-key-changed' });
    azure.resources.vmId = 'rebuilt';
    await logIn(settings, machine);

    const known = readFileSync(
      join(machine.home, '.local/state/terraform-provider-jumphost/known_hosts'),
      'utf8',
    );
    expect(known).toContain(`jumpbox.rebuilt.azure ${other.hostKey.publicKey}`);
  });

  test('what cannot carry SSH says so', async () => {
    const azure = await startAzure();
    const words = async (settings, env = azure.env) =>
      said(await refusal(logIn(block(settings), machineWith({}, env))));

    expect(await words({})).toMatch(/port 22 of jumpbox.*network security groups/);
    expect(await words({ target_id: CLUSTER_ID })).toMatch(/SSH needs a VM.*jumphost_azure_bastion/);
    expect(await words({ entra_login: true, use_msi: true }, azure.cloudEnv)).toMatch(
      'for a managed identity',
    );
    await azure.sessionsDeleted();
  });
});

// What ssh_config and known_hosts forbid, as a Terraform user meets it.
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import ssh2 from 'ssh2';
import { Attempt } from '../../../src/dial/attempt.ts';
import { anchorsInFile } from '../../../src/legs/ssh/trust/anchors.ts';
import { search } from '../../../src/legs/ssh/trust/known-hosts.ts';
import { timeoutError } from '../../../src/net/deadline.ts';
import { tryBastions, WORKS } from '../../support/bastions.ts';
import { certify, scratchFile, shellScript } from '../../support/credentials.ts';
import { dialerFor, dialProblem, timeoutProblem } from '../../support/dialling.ts';
import {
  generateKey,
  isRunning,
  type Key,
  onCleanUp,
  type Sshd,
  startSshd,
  waitFor,
} from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';
import { OWN_FILE } from '../../support/verdicts/cases.ts';
import { generateMldsaKey, makeKrl } from '../../support/verdicts/world.ts';

let plain: Sshd, certified: Sshd, authority: Key, stranger: Key;
beforeAll(async () => {
  const hostKey = await generateKey();
  [authority, stranger] = await Promise.all([generateKey(), generateKey()]);
  const signed = await certify(hostKey, authority, '-h', '-n', '127.0.0.1', '-z', '7');
  [plain, certified] = await Promise.all([
    startSshd({ config: ['MaxStartups 100'] }),
    startSshd({
      hostKeys: [signed],
      config: ['MaxStartups 100', `HostCertificate ${signed.certificateFile}`],
    }),
  ]);
});

const nameOf = (sshd: Sshd) => `[127.0.0.1]:${sshd.port}`;
const lineOf = (sshd: Sshd, key = sshd.hostKey) => `${nameOf(sshd)} ${key.publicKey}`;
const configured = (sshd: Sshd, config: string, known = '') => ({
  ...sshd.settings,
  host_key: undefined,
  connect_timeout: '60s',
  ssh_config_file: scratchFile(`${config}\nUserKnownHostsFile ${scratchFile(known)}`),
});
const printing = (text: string) => `KnownHostsCommand ${shellScript(`echo '${text}'`)}`;

test('hosts that ssh refuses are refused, each with its reason, and nobody logs in', async () => {
  const [rsaKey, mldsa, krl] = await Promise.all([
    generateKey({ type: 'rsa', bits: 1024 }),
    generateMldsaKey(),
    makeKrl(['serial: 7'], '-s', `${authority.file}.pub`),
  ]);
  const rsa = await startSshd({ hostKeys: [rsaKey] });
  const list = scratchFile(`${plain.hostKey.publicKey}\n`);
  const trusted = `@cert-authority * ${authority.publicKey}`;
  const before = plain.logins() + certified.logins();
  const { outcomes } = await tryBastions(
    {
      listed: configured(plain, `RevokedHostKeys ${list}`, lineOf(plain)),
      pinned: { ...configured(plain, `RevokedHostKeys ${list}`), host_key: plain.hostKey.publicKey },
      krl: configured(certified, `RevokedHostKeys ${krl}`, trusted),
      noList: configured(plain, 'RevokedHostKeys /nonexistent', lineOf(plain)),
      otherKey: configured(plain, printing(lineOf(plain, stranger))),
      failing: configured(
        plain,
        `KnownHostsCommand ${shellScript('echo no directory >&2; exit 3')}`,
        lineOf(plain),
      ),
      signer: configured(certified, 'HostKeyAlgorithms ssh-ed25519-cert-v01@openssh.com', lineOf(certified)),
      firstSight: configured(plain, 'StrictHostKeyChecking yes', trusted),
      lackedType: configured(plain, '', lineOf(plain, mldsa)),
      small: configured(rsa, 'RequiredRSASize 2048', lineOf(rsa)),
      refused: configured(plain, 'RefuseConnection "Use gate2"', lineOf(plain)),
    },
    { home: { [OWN_FILE]: lineOf(plain) } },
  );
  expect(outcomes.listed.error).toMatch(
    new RegExp(`^The host key is revoked.*That key is revoked in ${list}`, 's'),
  );
  expect(outcomes.pinned.error).toMatch(/^The host key is revoked/);
  expect(outcomes.krl.error).toContain(`Its certificate is revoked in ${krl}`);
  expect(outcomes.noList.error).toContain('/nonexistent, which cannot be read: it does not exist');
  expect(outcomes.otherKey.error).toMatch(/^The host key does not match.*output of KnownHostsCommand/s);
  expect(outcomes.failing.error).toMatch(/^KnownHostsCommand failed.*status 3.*no directory/s);
  expect(outcomes.signer.error).toContain(`${authority.fingerprint}, which is not a trusted authority`);
  expect(outcomes.firstSight.error).toMatch(
    /no certificate from a trusted authority.*once trusted on first sight/s,
  );
  expect(outcomes.lackedType.error).toMatch(/^The host key does not match.*ssh-mldsa44-ed25519@openssh.com/s);
  expect(outcomes.small.error).toContain('It has 1024 bits, and RequiredRSASize asks for 2048');
  expect(outcomes.refused.error).toMatch(/^ssh_config refuses this connection.*Use gate2/s);
  expect(plain.logins() + certified.logins() + rsa.logins()).toBe(before);
});

test('what ssh_config allows works, and a line without effect is named', async () => {
  const asked = scratchFile('');
  const command = shellScript(`echo "$@" >> ${asked}; echo "$2 ${plain.hostKey.publicKey}"`);
  const failing = 'KnownHostsCommand /bin/false';
  const { outcomes } = await tryBastions({
    command: configured(
      plain,
      `StrictHostKeyChecking yes\nKnownHostsCommand ${command} %I %H %t %f %K %p "%%H $(id)"`,
    ),
    pinned: { ...configured(plain, failing), host_key: plain.hostKey.publicKey },
    insecure: {
      ...configured(plain, `${failing}\nRevokedHostKeys /nonexistent`),
      host_key_policy: 'insecure',
    },
    misspelt: configured(plain, 'StrictHostKeyCheking yes', lineOf(plain)),
    sshfp: configured(certified, 'VerifyHostKeyDNS yes'),
  });
  expect(outcomes).toMatchObject({ command: WORKS, pinned: WORKS, insecure: WORKS });
  const [type, base64] = plain.hostKey.publicKey.split(' ');
  expect(readFileSync(asked, 'utf8').trim().split('\n')).toEqual([
    `ORDER ${nameOf(plain)} NONE NONE NONE ${plain.port} %H $(id)`,
    `HOSTNAME ${nameOf(plain)} ${type} ${plain.hostKey.fingerprint} ${base64} ${plain.port} %H $(id)`,
  ]);
  expect(outcomes.misspelt).toMatchObject({
    reached: false,
    error: expect.stringMatching(/line 1: StrictHostKeyCheking .* Did you mean StrictHostKeyChecking\?/),
  });
  expect(outcomes.sshfp.warnings).toEqual([expect.stringMatching(/^A new host key.*sets VerifyHostKeyDNS/s)]);
});

test('a failed dial names the keywords that could have changed it, and no others', async () => {
  const lacked = 'BindInterface tun0\nPKCS11Provider /lib/token.so';
  // To whoever takes no descriptor, a command that passes one only exits.
  const fdpass = `ProxyUseFdpass yes\nProxyCommand true\n${lacked}`;
  const passed = await dialProblem(configured(plain, fdpass));
  expect(passed.cause).toMatch(/sets ProxyUseFdpass \(.*, line 1\).*sets BindInterface/s);
  expect(passed.cause).not.toContain('PKCS11Provider');

  const refused = await dialProblem({ ...configured(plain, lacked), private_key_file: stranger.file });
  expect(refused.cause).toMatch(/sets BindInterface.*sets PKCS11Provider/s);
});

test('an RSA host key of 768 bits is refused, even if it is pinned', async () => {
  // No sshd of today loads such a key.
  const pem = generateKeyPairSync('rsa', { modulusLength: 768 }).privateKey.export({
    type: 'pkcs1',
    format: 'pem',
  });
  const server = new ssh2.Server({ hostKeys: [pem] }, (client) => client.on('error', () => {}));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onCleanUp(() => server.close());
  const settings = {
    ...configured(plain, 'RequiredRSASize 512\nHostKeyAlgorithms rsa-sha2-256'),
    port: server.address().port,
  };
  const host_key = `ssh-rsa ${ssh2.utils.parseKey(pem).getPublicSSH().toString('base64')}`;
  for (const pin of [{}, { host_key }]) {
    expect((await dialProblem({ ...settings, ...pin })).cause).toContain(
      'It has 768 bits, and the least that is accepted is 1024',
    );
  }
});

test('under strict, a key trusted on first sight counts only where nothing else is said of the host', async () => {
  const dial = async (files, settings = {}) => {
    const strict = { ...plain.settings, host_key: undefined, host_key_policy: 'strict', ...settings };
    const dialer = await dialerFor(strict, machineWith({ [OWN_FILE]: lineOf(plain), ...files }));
    return dialer.dial().then(
      () => 'logs in',
      (error) => error.problem.code,
    );
  };
  expect(await dial({})).toBe('logs in');
  expect(await dial({ '.ssh/known_hosts': `@cert-authority * ${authority.publicKey}` })).toBe(
    'host-key-unknown',
  );
  expect(await dial({}, { known_hosts_file: scratchFile('') })).toBe('host-key-unknown');
  expect(await dial({ '.ssh/config': printing('') })).toBe('host-key-unknown');
});

test('a KnownHostsCommand that hangs is named when the time runs out, and ended', async () => {
  const pidFile = scratchFile('');
  const dialer = await dialerFor(
    configured(plain, `KnownHostsCommand ${shellScript(`echo $$ > ${pidFile}; sleep 600`)}`),
  );
  const started = waitFor('the command to start', () => Number(readFileSync(pidFile, 'utf8')));
  expect((await timeoutProblem(dialer, started)).cause).toContain(
    'ran out while waiting for KnownHostsCommand (script)',
  );
  const pid = await started;
  await waitFor('the command to end', () => !isRunning(pid));
});

test('a hashed known_hosts of 60 MiB holds up nothing else, and is named if the time runs out', async () => {
  const other = `|1|${'A'.repeat(27)}=|${'B'.repeat(27)}= ${stranger.publicKey}\n`;
  const lines = Math.floor((60 * 2 ** 20) / other.length);
  const known_hosts_file = scratchFile(other.repeat(lines) + lineOf(plain));
  const dialer = await dialerFor({
    ...plain.settings,
    host_key: undefined,
    host_key_policy: 'strict',
    known_hosts_file,
  });
  await dialer.dial();
  expect(dialer.log.join('\n')).toContain(`${known_hosts_file}, line ${lines + 1}`);

  const timeout = new AbortController();
  const searching = Attempt.run(timeout.signal, { limitMs: 1000 }, (attempt) =>
    anchorsInFile(known_hosts_file, ['a'], attempt),
  );
  timeout.abort(timeoutError());
  expect((await refusal(searching)).cause).toContain(`ran out while searching ${known_hosts_file}`);

  // Other work gets its turns, and can end the search.
  const interrupt = new AbortController();
  setImmediate(() => interrupt.abort());
  await expect(search(other.repeat(5000), ['a'], interrupt.signal)).rejects.toMatchObject({
    name: 'AbortError',
  });
});

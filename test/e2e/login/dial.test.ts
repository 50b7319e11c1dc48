import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import {
  askpassWith,
  encrypt,
  keyListAnswer,
  LIST_KEYS,
  scratchFile,
  shellScript,
  startFakeAgent,
} from '../../support/credentials.ts';
import {
  connectThrough,
  dialerFor,
  dialOnce,
  dialProblem,
  echoThrough,
  timeoutProblem,
} from '../../support/dialling.ts';
import {
  startEchoTarget,
  freePort,
  generateKey,
  isRunning,
  scratchFolder,
  type Sshd,
  startSshd,
  startTcpTarget,
  waitFor,
} from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';
import { netcat, ONE_TIME_CODES, startPamSshd } from '../../support/other-servers.ts';

let sshd: Sshd;
beforeAll(async () => {
  sshd = await startSshd();
});

const serverThat = async (behave) => ({ ...sshd.settings, port: (await startTcpTarget(behave)).port });

describe('what a retry can mend', () => {
  test('a closed port and a server that hangs up, but not a web server', async () => {
    const closed = await dialProblem({ ...sshd.settings, port: await freePort() });
    expect(closed).toMatchObject({
      code: 'unreachable',
      stage: 'connect',
      transient: true,
      bastionSetting: ['hostname'],
    });

    const busy = await dialProblem(await serverThat((socket) => socket.end('Exceeded MaxStartups\r\n')));
    expect(busy).toMatchObject({
      code: 'handshake',
      transient: true,
      cause: expect.stringContaining('Exceeded MaxStartups'),
    });

    const web = await dialProblem(
      await serverThat((socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n')),
    );
    expect(web).toMatchObject({
      code: 'handshake',
      transient: false,
      cause: expect.stringContaining('HTTP/1.1 400'),
    });
  });

  test('a refused login only under retry_login, and never a wrong host key', async () => {
    const stranger = await generateKey();
    const refused = { ...sshd.settings, private_key_file: stranger.file };
    expect(await dialProblem(refused)).toMatchObject({
      code: 'login-refused',
      stage: 'login',
      transient: false,
    });
    expect(await dialProblem({ ...refused, retry_login: true })).toMatchObject({
      code: 'login-refused',
      transient: true,
    });

    const wrong = await dialProblem({ ...sshd.settings, host_key: stranger.publicKey, retry_login: true });
    expect(wrong).toMatchObject({
      code: 'host-key-changed',
      stage: 'host key',
      transient: false,
      bastionSetting: ['host_key'],
    });
  });

  test('a next hop that is not up yet, but not a hop that may not forward', async () => {
    const port = await freePort();
    expect(await dialProblem({ ...sshd.settings, port, via: [sshd.settings] })).toEqual({
      code: 'unreachable',
      stage: 'connect',
      hop: `${sshd.username}@127.0.0.1:${port} (2 of 2)`,
      bastionSetting: ['hostname'],
      connectionRefused: true,
      transient: true,
      cause: expect.stringContaining('(1 of 2)'),
      remedy: expect.any(String),
    });
    const strict = await startSshd({ config: ['AllowTcpForwarding no'] });
    const forbidden = await dialProblem({ ...sshd.settings, via: [strict.settings] });
    expect(forbidden).toMatchObject({
      code: 'forwarding-refused',
      transient: false,
      hop: expect.stringContaining('(1 of 2)'),
    });
  });

  test('a command that failed, but not one that is missing', async () => {
    for (const [setting, code] of [
      ['proxy_command', 'proxy-command'],
      ['before_connect_command', 'before-connect'],
    ]) {
      const failed = await dialProblem({ ...sshd.settings, [setting]: ['false'] });
      expect(failed).toMatchObject({ code, transient: true, bastionSetting: [setting] });
      const missing = await dialProblem({ ...sshd.settings, [setting]: ['no-such-program'] });
      expect(missing).toMatchObject({
        code,
        transient: false,
        cause: `${setting} (no-such-program) was not found.`,
      });
    }
  });

  test('not a wrong one-time code, which would be asked for again and again', async () => {
    const pam = await startPamSshd(['code'], { config: ['PubkeyAuthentication no'] });
    const machine = machineWith({}, { SSH_ASKPASS: askpassWith('000000').program });
    expect(await dialProblem({ ...pam.settings, retry_login: true }, machine)).toMatchObject({
      code: 'login-refused',
      transient: false,
    });
  });
});

describe('a timeout names what it waited for', () => {
  test('a greeting', async () => {
    const { promise, resolve } = Promise.withResolvers();
    const dialer = await dialerFor(await serverThat((socket) => socket.once('data', resolve)));
    const problem = await timeoutProblem(dialer, promise);
    expect(problem).toMatchObject({
      code: 'handshake',
      transient: true,
      cause: expect.stringContaining('no SSH greeting'),
    });
  });

  test("ssh_config's ConnectTimeout limits one attempt", async () => {
    const machine = machineWith({ '.ssh/config': 'ConnectTimeout 1\n' });
    const dialer = await dialerFor(await serverThat(() => {}), machine);
    expect(await refusal(dialer.dial(new AbortController().signal))).toMatchObject({
      stage: 'connect',
      transient: true,
    });
  });

  test('an agent that waits for a touch', async () => {
    const { promise, resolve } = Promise.withResolvers<void>();
    const blob = Buffer.from(sshd.key.publicKey.split(' ')[1], 'base64');
    const [SIGN, FAILURE] = [13, 5];
    const agent_socket = await startFakeAgent(([type]) => {
      if (type === SIGN) return void resolve();
      return type === LIST_KEYS ? keyListAnswer(blob) : Buffer.of(FAILURE);
    });
    const problem = await timeoutProblem(
      await dialerFor({ ...sshd.settings, private_key_file: null, agent_socket }),
      promise,
    );
    expect(problem).toMatchObject({
      stage: 'login',
      cause: expect.stringContaining(`The agent at ${agent_socket} did not sign in time.`),
    });
  });

  test.each([
    ['proxy_command', 'proxy-command'],
    ['before_connect_command', 'before-connect'],
    ['SSH_ASKPASS', 'answer-needed'],
  ])('%s, which is then ended', async (setting, code) => {
    const pidFile = scratchFile('');
    const script = shellScript(`echo $$ > ${pidFile}; exec sleep 600`);
    const dialer =
      setting === 'SSH_ASKPASS'
        ? await dialerFor(
            { ...sshd.settings, private_key_file: (await encrypt(sshd.key, 'secret')).file },
            machineWith({}, { SSH_ASKPASS: script }),
          )
        : await dialerFor({ ...sshd.settings, [setting]: [script] });
    const started = waitFor('the program', () => Number(readFileSync(pidFile, 'utf8')));
    expect(await timeoutProblem(dialer, started)).toMatchObject({
      code,
      cause: expect.stringContaining(setting),
    });
    const pid = await started;
    await waitFor('the end of the program', () => !isRunning(pid));
  });
});

test('a cancelled dial closes its socket', async () => {
  const { promise, resolve } = Promise.withResolvers();
  const controller = new AbortController();
  const dialer = await dialerFor(
    await serverThat((socket) => socket.on('data', () => controller.abort()).on('end', resolve)),
  );
  await expect(dialer.dial(controller.signal)).rejects.toMatchObject({ name: 'AbortError' });
  await promise;
});

describe('a link is lost', () => {
  test.each([0, 1])('when hop %i of two freezes', async (index) => {
    const hops = await Promise.all([startSshd(), startSshd()]);
    const machine = machineWith({
      '.ssh/config': `Host first\nHostName 127.0.0.1\nServerAliveInterval ${index === 0 ? 1 : 600}\nHost *\nServerAliveInterval ${index === 1 ? 1 : 600}\nServerAliveCountMax 1`,
    });
    const link = await dialOnce(
      { ...hops[1].settings, via: [{ ...hops[0].settings, hostname: 'first' }] },
      machine,
    );
    const stream = await connectThrough(link, { host: '127.0.0.1', port: (await startEchoTarget()).port });
    const closed = new Promise((resolve) => stream.once('close', resolve));
    hops[index].freeze();
    expect(await link.lost).toMatchObject({
      code: 'connection-lost',
      transient: true,
      hop: expect.stringContaining(`(${index + 1} of 2)`),
      cause: expect.stringContaining('keepalive'),
    });
    await closed;
    expect(stream.errored).not.toBeNull();
  });

  test('when the first hop drops, and says that it was the first', async () => {
    const first = await startSshd();
    const link = await dialOnce({ ...sshd.settings, via: [first.settings] });
    first.dropSessions();
    expect((await link.lost).hop).toContain('(1 of 2)');
  });

  test('when its proxy command dies, with its last words', async () => {
    const pidFile = scratchFile('');
    const script = shellScript(`echo $$ > ${pidFile}; echo session expired >&2; exec "$@"`);
    const link = await dialOnce({ ...sshd.settings, proxy_command: [script, ...netcat(), '%h', '%p'] });
    process.kill(Number(readFileSync(pidFile, 'utf8')));
    expect((await link.lost).cause).toContain('session expired');
  });
});

test('closing a link ends all that its proxy command started, however stubborn', async () => {
  const pidFile = scratchFile('');
  const script = shellScript(`
    trap '' TERM HUP
    sleep 600 & echo $! >> ${pidFile}
    setsid sleep 600 & echo $! >> ${pidFile}
    echo $$ >> ${pidFile}
    "$@"; sleep 600`);
  const link = await dialOnce({ ...sshd.settings, proxy_command: [script, ...netcat(), '%h', '%p'] });
  const pids = readFileSync(pidFile, 'utf8').trim().split('\n').map(Number);
  expect(pids.map(isRunning)).toEqual([true, true, true]);
  await link.close();
  await waitFor('the processes to end', () => !pids.some(isRunning));
});

describe('a redial', () => {
  test('reads the key file again', async () => {
    const file = scratchFile((await generateKey()).privateKey);
    const dialer = await dialerFor({ ...sshd.settings, private_key_file: file });
    expect((await refusal(dialer.dial())).code).toBe('login-refused');
    writeFileSync(file, sshd.key.privateKey);
    expect(await echoThrough(await dialer.dial())).toBe('ping');
  });

  test('asks for a new one-time code, but not again for the passphrase or password', async () => {
    const pam = await startPamSshd(['password', 'code'], {
      password: 'hunter2',
      config: ['AuthenticationMethods publickey,keyboard-interactive'],
    });
    const key = await encrypt(pam.key, 'open sesame');
    const askpass = askpassWith('open sesame', 'hunter2', ...ONE_TIME_CODES);
    const dialer = await dialerFor(
      { ...pam.settings, private_key_file: key.file },
      machineWith({}, { SSH_ASKPASS: askpass.program }),
    );
    await dialer.dial();
    await dialer.dial();
    const code = expect.stringMatching(/^\(\S+@127.0.0.1:\d+\) One-time password/);
    expect(askpass.prompts()).toEqual([
      expect.stringContaining('passphrase'),
      expect.stringContaining("'s password"),
      code,
      code,
    ]);
  });

  test('does not ask again for a passphrase that was withheld', async () => {
    const askpass = askpassWith();
    const { file } = await encrypt(sshd.key, 'open sesame');
    const dialer = await dialerFor(
      { ...sshd.settings, private_key_file: file },
      machineWith({}, { SSH_ASKPASS: askpass.program }),
    );
    expect((await refusal(dialer.dial())).code).toBe('answer-needed');
    expect((await refusal(dialer.dial())).code).toBe('answer-needed');
    expect(askpass.prompts()).toHaveLength(1);
  });

  test('holds a host to the key that could not be written down', async () => {
    const server = await startSshd();
    const machine = machineWith({}, { XDG_STATE_HOME: join(scratchFile(''), 'below-a-file') });
    const dialer = await dialerFor(
      { ...server.settings, host_key: null, host_key_policy: 'accept-new' },
      machine,
    );
    await dialer.dial();
    await dialer.dial();
    expect(dialer.warnings).toMatchObject([
      { code: 'host-key-accepted', cause: expect.stringContaining('for this run only') },
    ]);

    await server.stop();
    await startSshd({ port: server.port, key: server.key });
    expect((await refusal(dialer.dial())).code).toBe('host-key-changed');
  });
});

test('a host key is not recorded until the server has proved that it holds it', async () => {
  const state = scratchFolder();
  // The server signs both greetings, so this one letter makes its signature wrong.
  const settings = await serverThat((client) => {
    const server = connect(sshd.port, '127.0.0.1').on('error', () => client.destroy());
    client.pipe(server);
    server.on('data', (chunk) =>
      client.write(Buffer.from(chunk.toString('latin1').replace('OpenSSH_', 'OpenSSh_'), 'latin1')),
    );
    client.on('close', () => server.destroy());
  });
  const dialer = await dialerFor({ ...settings, host_key: null }, machineWith({}, { XDG_STATE_HOME: state }));
  expect(await refusal(dialer.dial())).toMatchObject({
    transient: false,
    cause: expect.stringContaining('signature verification failed'),
  });
  expect(dialer.warnings).toEqual([]);
  expect(readdirSync(state)).toEqual([]);
});

test("a server's words carry no control characters into errors or the log", async () => {
  const words = 'Go \x1b[31maway\x1b[0m\x07\r\nError: \u202eforged\n';
  const server = await startSshd({ config: [`Banner ${scratchFile(words)}`], authorizedKeys: [] });
  expect((await dialProblem(server.settings)).cause).toMatch(
    /said:\n\n {2}\| Go away\n {2}\| Error: {2}forged$/,
  );
  const rude = await dialProblem(await serverThat((socket) => socket.end('SSH-2.0-x\x1b[2Jy\r\n')));
  expect(rude.cause).toContain('(xy)');
});

test('a login with nothing to offer says where it looked', async () => {
  const { cause } = await dialProblem({ ...sshd.settings, private_key_file: null });
  expect(cause).toMatch(/default key files: skipped.*the agent: skipped, because SSH_AUTH_SOCK is not set/s);
});

test('an account with an empty password is let in, as with ssh, though its key is refused', async () => {
  const shadow = scratchFile(`${sshd.username}::20000::::::\n`);
  const open = await startSshd({
    authorizedKeys: [],
    config: ['PasswordAuthentication yes', 'PermitEmptyPasswords yes'],
    replace: { '/etc/shadow': shadow },
  });
  expect(await echoThrough(await dialOnce(open.settings))).toBe('ping');
});

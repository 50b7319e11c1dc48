import { carrierOf, lastHop, sshHops } from '../../support/routes.ts';
import { proxyCommandOfSshConfig } from '../../../src/system/commands.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { machineWith, refusal } from '../../support/machine.ts';

const VARIABLES = {
  JUMPHOST_HOSTNAME: 'env-host',
  JUMPHOST_PORT: '2022',
  JUMPHOST_USERNAME: 'env-user',
  JUMPHOST_PASSWORD: ' env password ',
  JUMPHOST_PASSPHRASE: 'env passphrase',
  JUMPHOST_PRIVATE_KEY: 'env key',
  JUMPHOST_PRIVATE_KEY_FILE: '/env/key',
  SSH_USER: 'ssh-user',
};
const CONFIG = {
  '.ssh/config': 'Port 3022\nUser config-user\nIdentityFile /config/key\nServerAliveInterval 7',
};

const resolve = (settings, machine = machineWith()) =>
  resolveRoute({ hostname: 'bastion', ...settings }, 'provider', machine);
const hopOf = async (settings, machine?) => lastHop(await resolve(settings, machine));
const commandOf = async (settings, machine?) => carrierOf(await resolve(settings, machine)).command;

describe('precedence', () => {
  test('a host name alone gets the defaults', async () => {
    const machine = machineWith({}, { SSH_AUTH_SOCK: '/run/agent' });
    const inHome = (name) => ({ origin: 'default', path: `${machine.home}/${name}` });
    expect(await resolve({}, machine)).toEqual({
      paths: [
        [
          {
            kind: 'ssh',
            name: `${machine.username}@bastion:22`,
            host: 'bastion',
            port: 22,
            username: machine.username,
            setting: [],
            login: {
              keys: ['rsa', 'ecdsa', 'ecdsa_sk', 'ed25519', 'ed25519_sk'].map((type) =>
                inHome(`.ssh/id_${type}`),
              ),
              certificates: [],
              agents: ['/run/agent'],
              agentConfigured: false,
              identitiesOnly: false,
              pubkeyAuthentication: 'yes',
              passwordAuthentication: true,
              kbdInteractiveAuthentication: true,
              batchMode: false,
              numberOfPasswordPrompts: 3,
            },
            trust: {
              revocationFiles: [],
              checkHostIp: false,
              usesDefaultSources: true,
              policy: 'remember',
              knownHostsFiles: [
                '.ssh/known_hosts',
                '.ssh/known_hosts2',
                'etc/ssh_known_hosts',
                'etc/ssh_known_hosts2',
              ].map(inHome),
              ownFile: `${machine.home}/.local/state/terraform-provider-jumphost/known_hosts`,
            },
            algorithms: {},
            requiredRsaBits: 1024,
            resolver: { name: 'bastion' },
            configNotes: [],
            keepalive: { intervalMs: 10_000, countMax: 3 },
          },
        ],
      ],
      connectTimeoutMs: 30_000,
      retryLogin: false,
      lingerMs: 0,
    });
  });

  test('the environment overrides ssh_config', async () => {
    expect(await hopOf({ hostname: null }, machineWith(CONFIG, VARIABLES))).toMatchObject({
      host: 'env-host',
      port: 2022,
      username: 'env-user',
      login: {
        password: ' env password ',
        passphrase: 'env passphrase',
        keys: [
          { origin: 'configured', text: 'env key' },
          { origin: 'configured', path: '/env/key' },
        ],
      },
    });
    expect((await hopOf({}, machineWith(CONFIG, { SSH_USER: 'ssh-user' }))).username).toBe('ssh-user');
  });

  test('HCL overrides both, and a key in either attribute shuts out both key variables', async () => {
    const settings = {
      port: 1,
      username: 'u',
      password: 'p',
      passphrase: 'q',
      private_key_file: '/k',
      keepalive_interval: '2s',
    };
    expect(await hopOf(settings, machineWith(CONFIG, { ...VARIABLES, JUMPHOST_PORT: 'junk' }))).toMatchObject(
      {
        host: 'bastion',
        port: 1,
        username: 'u',
        login: { password: 'p', passphrase: 'q', keys: [{ origin: 'configured', path: '/k' }] },
        keepalive: { intervalMs: 2000 },
      },
    );
  });

  test("the user's ssh_config overrides the system's, whose Include is relative to its own folder", async () => {
    const machine = machineWith({
      '.ssh/config': 'Port 1',
      'etc/ssh_config': 'Include d/*',
      'etc/d/x': 'Port 2\nUser u',
    });
    expect(await hopOf({}, machine)).toMatchObject({ port: 1, username: 'u' });
  });

  test('ssh_config_file replaces both files', async () => {
    const machine = machineWith({ ...CONFIG, 'etc/ssh_config': 'HostName system', other: 'Port 4' });
    expect(await hopOf({ ssh_config_file: 'other' }, machine)).toMatchObject({
      host: 'bastion',
      port: 4,
      username: machine.username,
    });
    expect(await hopOf({ ssh_config_file: 'none' }, machine)).toMatchObject({ host: 'bastion', port: 22 });
  });

  test('empty strings count as not set', async () => {
    const empty = (names) => Object.fromEntries(names.map((name) => [name, '']));
    const machine = machineWith(CONFIG);
    const env = {
      ...machine.env,
      ...empty([...Object.keys(VARIABLES), 'SSH_AUTH_SOCK', 'SSH_ASKPASS', 'XDG_STATE_HOME']),
    };
    const settings = empty(
      `username password private_key private_key_file passphrase certificate certificate_file agent_socket host_key
       known_hosts_file host_key_policy proxy_url ssh_config_file connect_timeout keepalive_interval linger`.split(
        /\s+/,
      ),
    );
    const lists = { via: [], proxy_command: [], before_connect_command: [] };
    expect(await resolve({ ...settings, ...lists }, { ...machine, env })).toEqual(await resolve({}, machine));
  });

  test('a variable may end in a newline', async () => {
    const env = { JUMPHOST_HOSTNAME: 'h\n', JUMPHOST_PORT: '23\r\n', JUMPHOST_USERNAME: 'u\n' };
    expect(await hopOf({ hostname: '' }, machineWith({}, env))).toMatchObject({
      host: 'h',
      port: 23,
      username: 'u',
    });
  });

  test("a tunnel's own bastion takes none of the variables", async () => {
    const machine = machineWith(CONFIG, VARIABLES);
    const route = await resolveRoute({ hostname: 'own' }, 'bastion', machine);
    expect(lastHop(route)).toMatchObject({ host: 'own', port: 3022, username: 'config-user' });
    expect(JSON.stringify(route)).not.toContain('env');
    expect(await refusal(resolveRoute({}, 'bastion', machine))).toMatchObject({ code: 'no-bastion' });
  });

  test('hops of via inherit nothing from the last hop or the variables', async () => {
    const machine = machineWith({}, VARIABLES);
    const last = { host_key: 'pin', host_key_policy: 'insecure', certificate_file: '/c', agent_socket: '/a' };
    const [first] = sshHops(await resolve({ ...last, via: [{ hostname: 'first' }] }, machine));
    const alone = lastHop(await resolveRoute({ hostname: 'first' }, 'bastion', machine));
    expect(first).toEqual({ ...alone, setting: ['via', 0] });
  });
});

describe('paths', () => {
  test('a tilde is the home folder, and a relative path starts where Terraform runs', async () => {
    const machine = { ...machineWith(), cwd: '/project' };
    const settings = {
      private_key_file: '~/k',
      certificate_file: 'keys/../%h',
      agent_socket: `~${machine.username}/a`,
      known_hosts_file: '../h',
    };
    expect(await hopOf(settings, machine)).toMatchObject({
      login: {
        keys: [{ path: `${machine.home}/k` }],
        certificates: [{ path: '/project/%h' }],
        agents: [`${machine.home}/a`],
      },
      trust: { knownHostsFiles: [{ origin: 'configured', path: '/h' }] },
    });
  });

  test.each([
    ['/state', '/state'],
    ['relative', '/home/me/.local/state'],
  ])('with XDG_STATE_HOME=%s, accepted host keys are kept under %s', async (value, folder) => {
    const machine = { ...machineWith({}, { XDG_STATE_HOME: value }), home: '/home/me' };
    expect((await hopOf({ ssh_config_file: 'none' }, machine)).trust.ownFile).toBe(
      `${folder}/terraform-provider-jumphost/known_hosts`,
    );
  });

  test('a user with no name and no home needs only a username', async () => {
    const system = { 'etc/ssh_config': 'IdentityFile ~/.ssh/k\nInclude ~/x' };
    const machine = { ...machineWith(system), home: undefined, username: undefined };
    const hop = await hopOf({ username: 'u' }, machine);
    expect([hop.login.keys, hop.trust.ownFile]).toEqual([[], undefined]);
    expect(await refusal(resolve({}, machine))).toMatchObject({ bastionSetting: ['username'] });
    expect(await refusal(resolve({ username: 'u', private_key_file: '~/k' }, machine))).toMatchObject({
      bastionSetting: ['private_key_file'],
      remedy: expect.stringContaining('HOME'),
    });
  });

  test('on Windows', async () => {
    const machine = {
      ...machineWith(),
      platform: 'win32',
      env: { LOCALAPPDATA: 'C:\\Local', PATH: 'C:\\bin' },
      home: 'C:\\Users\\me',
      cwd: 'D:\\project',
    };
    const route = await resolve(
      { private_key_file: '~\\k', proxy_command: ['C:\\aws.exe'], command_env: { Path: 'E:\\' } },
      machine,
    );
    expect(lastHop(route)).toMatchObject({
      login: { keys: [{ path: 'C:\\Users\\me\\k' }], agents: ['\\\\.\\pipe\\openssh-ssh-agent', 'pageant'] },
      trust: { ownFile: 'C:\\Local\\terraform-provider-jumphost\\known_hosts' },
    });
    expect(carrierOf(route).command.env).toEqual({ LOCALAPPDATA: 'C:\\Local', PATH: 'E:\\' });
  });
});

describe('agents, trust and times', () => {
  test.each([
    [{ use_agent: false, agent_socket: '/own' }, '', []],
    [{ agent_socket: '/own' }, 'IdentityAgent /config', ['/own']],
    [{ use_agent: true }, 'IdentityAgent /config', ['/config']],
    [{ use_agent: true }, 'IdentityAgent none', ['/env']],
  ])('%j with "%s" uses the agents %j', async (settings, config, agents) => {
    const machine = machineWith({ '.ssh/config': config }, { SSH_AUTH_SOCK: '/env' });
    expect((await hopOf(settings, machine)).login.agents).toEqual(agents);
  });

  test.each([
    ['no', 'accept-new'],
    ['off', 'accept-new'],
    ['ask', 'strict'],
  ])('StrictHostKeyChecking %s means %s, unless HCL says otherwise', async (value, policy) => {
    const machine = machineWith({
      '.ssh/config': `StrictHostKeyChecking ${value}\nUserKnownHostsFile /dev/null`,
    });
    expect((await hopOf({}, machine)).trust).toMatchObject({ policy, ownFile: expect.any(String) });
    expect((await hopOf({ host_key_policy: 'insecure' }, machine)).trust.policy).toBe('insecure');
  });

  test('a long ConnectTimeout raises the default of connect_timeout, and ServerAliveInterval 0 ends the probes', async () => {
    const machine = machineWith({ '.ssh/config': 'ConnectTimeout 90\nServerAliveInterval 0' });
    expect(await resolve({}, machine)).toMatchObject({
      connectTimeoutMs: 90_000,
      paths: [[{ keepalive: { intervalMs: 0 } }]],
    });
    expect(await resolve({ connect_timeout: '5s', linger: '1m', retry_login: true }, machine)).toMatchObject({
      connectTimeoutMs: 5000,
      lingerMs: 60_000,
      retryLogin: true,
    });
  });
});

describe('proxies and commands', () => {
  const JUMPS = {
    '.ssh/config': 'Host bastion\n ProxyJump outer\nHost first\n HostName real\n ProxyJump gate',
  };
  const hostsOf = async (settings) =>
    sshHops(await resolve(settings, machineWith(JUMPS))).map(({ host }) => host);

  test("via replaces the bastion's ProxyJump, and its first hop keeps its own", async () => {
    expect(await hostsOf({ via: [{ hostname: 'first' }, { hostname: 'second' }] })).toEqual([
      'gate',
      'real',
      'second',
      'bastion',
    ]);
  });

  test('a proxy in HCL replaces ProxyJump', async () => {
    expect(await hostsOf({ proxy_url: 'http://proxy' })).toEqual(['bastion']);
    expect(await hostsOf({ proxy_command: ['nc'] })).toEqual(['bastion']);
  });

  test('an https proxy also trusts the authorities that the environment names', async () => {
    const machine = machineWith({}, { SSL_CERT_FILE: '/ca.pem', NODE_EXTRA_CA_CERTS: 'more.pem' });
    expect(carrierOf(await resolve({ proxy_url: 'https://proxy' }, machine)).trust).toEqual({
      system: { file: '/ca.pem' },
      files: [`${machine.cwd}/more.pem`],
    });
    expect(carrierOf(await resolve({ proxy_url: 'http://proxy' }, machine)).trust).toBeUndefined();
  });

  test('the tokens of proxy_command name the first hop, and other percent signs stay', async () => {
    const settings = {
      via: [{ hostname: 'first', port: 2, username: 'u' }],
      proxy_command: ['~/nc', '%r@%h:%p', '%%h %2F %'],
    };
    const machine = machineWith(JUMPS);
    expect(await commandOf(settings, machine)).toMatchObject({
      argv: [`${machine.home}/nc`, 'u@real:2', '%h %2F %'],
      cwd: machine.cwd,
      label: 'proxy_command (nc)',
    });
  });

  test("ProxyCommand runs in the user's shell, with command_env", async () => {
    const machine = machineWith(
      { '.ssh/config': 'ProxyCommand /bin/nc %h --token secret' },
      { SHELL: '/bin/zsh' },
    );
    expect(await commandOf({ command_env: { A: 'b' } }, machine)).toMatchObject({
      argv: ['/bin/zsh', '-c', 'exec /bin/nc bastion --token secret'],
      env: { A: 'b' },
      sensitive: ['A'],
      label: 'ProxyCommand (nc)',
    });
  });

  test('on Windows, ProxyCommand is split into arguments and gets no shell', () => {
    const machine = { ...machineWith(), platform: 'win32' };
    expect(proxyCommandOfSshConfig('"C:\\Program Files\\aws.exe" ssm  --name="a b"', machine)).toMatchObject({
      argv: ['C:\\Program Files\\aws.exe', 'ssm', '--name=a b'],
      label: 'ProxyCommand (aws.exe)',
    });
  });

  test('each launch of the plugin gets the same route, byte for byte', async () => {
    const machine = machineWith();
    const settings = { before_connect_command: ['push'], command_env: { B: 'hcl' } };
    const launch = (env) => resolve(settings, { ...machine, env });
    const one = await launch({ A: 'a', B: 'b', PLUGIN_CLIENT_CERT: '1', TF_PLUGIN_MAGIC_COOKIE: '1' });
    const two = await launch({ PLUGIN_CLIENT_CERT: '2', B: 'b', A: 'a' });
    expect(one.beforeConnect.env).toEqual({ A: 'a', B: 'hcl' });
    expect(JSON.stringify(one)).toBe(JSON.stringify(two));
  });

  test('a route without a command holds no environment or folder', async () => {
    const machine = { ...machineWith({}, { TOKEN: 'marker' }), cwd: '/marker' };
    expect(JSON.stringify(await resolve({ command_env: { A: 'marker' } }, machine))).not.toContain('marker');
  });

  test('SSH_ASKPASS is used without a display and without command_env, unless it is forbidden', async () => {
    const askpassOf = async (env) =>
      (await resolve({ command_env: { A: 'b' } }, machineWith({}, env))).askpass;
    const askpass = await askpassOf({ SSH_ASKPASS: '/bin/ask' });
    expect([askpass.argv, askpass.env.A]).toEqual([['/bin/ask'], undefined]);
    expect(await askpassOf({ SSH_ASKPASS: '/bin/ask', SSH_ASKPASS_REQUIRE: 'never' })).toBeUndefined();
  });
});

describe('refusals', () => {
  test.each([
    [{ hostname: '' }, 'no-bastion', ['hostname']],
    [{ via: [{ port: 22 }] }, 'invalid-setting', ['via', 0, 'hostname']],
    [{ via: [{ hostname: 'a' }, { hostname: '' }] }, 'invalid-setting', ['via', 1, 'hostname']],
    [{ via: [{ hostname: 'a', port: 0 }] }, 'invalid-setting', ['via', 0, 'port']],
    [{ proxy_url: 'http://p', proxy_command: ['nc'] }, 'invalid-setting', ['proxy_url']],
    [{ proxy_command: ['nc'], command_env: { 'A=B': '' } }, 'invalid-setting', ['command_env']],
    [{ connect_timeout: '0s' }, 'invalid-setting', ['connect_timeout']],
    [{ ssh_config_file: 'missing' }, 'ssh-config', ['ssh_config_file']],
    [{ ssh_config_file: '.' }, 'ssh-config', ['ssh_config_file']],
  ])('%j', async (settings, code, bastionSetting) => {
    expect(await refusal(resolve(settings))).toMatchObject({ code, bastionSetting });
  });

  test('32 hops are allowed, and 33 are not', async () => {
    const via = (length) => ({ via: Array.from({ length }, (_, index) => ({ hostname: `h${index}` })) });
    expect(sshHops(await resolve(via(31)))).toHaveLength(32);
    expect((await refusal(resolve(via(32)))).code).toBe('limit');
  });

  test.each([
    ['JUMPHOST_PORT', '0x16'],
    ['JUMPHOST_HOSTNAME', 'me@secret'],
    ['SSH_USER', '-secret'],
    ['JUMPHOST_PRIVATE_KEY_FILE', '-----BEGIN secret'],
  ])('a bad %s is named, and its value is not', async (name, value) => {
    const problem = await refusal(
      resolve({ hostname: null }, machineWith({}, { JUMPHOST_HOSTNAME: 'h', [name]: value })),
    );
    expect(problem.cause).toContain(name);
    expect(JSON.stringify(problem)).not.toContain(value);
  });
});

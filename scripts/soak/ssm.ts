import { type Aws, awsBlock, type AwsSettings, INSTANCE, startAws } from '../../test/support/aws.ts';
import { faultsBefore } from '../../test/support/fault-proxy.ts';
import { holdConfiguration } from '../../test/support/held-tunnels.ts';
import { waitFor } from '../../test/support/wait.ts';
import type { StartSoakRig } from './rig.ts';

/** `resumed` resolves once the sidecar has opened another WebSocket, of the same session or a new one. */
type Injection = (aws: Aws, resumed: () => Promise<void>, probe: () => Promise<void>) => Promise<unknown>;

const CALM: AwsSettings = { DropEvery: 0, DuplicateEvery: 0, DelayEvery: 0, PauseEvery: 0 };

function during(faults: AwsSettings): Injection {
  return (aws, _resumed, probe) => aws.set(faults).then(probe);
}

const FAULTS: Record<string, Injection> = {
  drops: during({ DropEvery: 211 }),
  'duplicates and reordering': during({ DuplicateEvery: 5, DelayEvery: 13 }),
  pauses: during({ PauseEvery: 499 }),
  'closed WebSocket': (aws, resumed) => aws.closeSockets().then(resumed),
  async 'throttled resume'(aws, resumed) {
    await aws.set({ Throttle: 1 });
    await aws.closeSockets().then(resumed);
  },
  'ended session': (aws, resumed) => aws.endSessions().then(resumed),
  async 'rebooted instance'(aws, resumed) {
    await aws.set({ Instances: { [INSTANCE]: { Booting: true } } });
    await aws.endSessions();
    await waitFor('a refused start', async () => (await aws.state()).Calls.at(-1)?.Error);
    await aws.set({ Instances: { [INSTANCE]: {} } }).then(resumed);
  },
};

/** `jumphost_ssm` on the stand-in for AWS. */
export const ssmRig: StartSoakRig = async (target) => {
  const aws = await startAws({ NotReadyMs: 100 });
  const link = await faultsBefore(Number(new URL(aws.tlsUrl).port));
  const held = await holdConfiguration(
    `data "jumphost_ssm" "target" {
      port = ${target}
      ${awsBlock('aws_ssm')}
    }
    output "target" { value = data.jumphost_ssm.target.local_port }`,
    ['target'],
    { ...aws.env, AWS_ENDPOINT_URL: `https://localhost:${link.port}` },
  );
  const sockets = async (): Promise<number> =>
    (await aws.state()).Sessions.reduce((sum, { Sockets }) => sum + Sockets, 0);
  return {
    held,
    carriesHalfClose: false,
    link,
    nextFault(random) {
      const [name, injection] = random.pick(Object.entries(FAULTS));
      return {
        name,
        async inject(probe) {
          const before = await sockets();
          const resumed = async (): Promise<void> => {
            await waitFor(`a new WebSocket after: ${name}`, async () => (await sockets()) > before);
          };
          await injection(aws, resumed, probe);
          const { Violations } = await aws.set(CALM);
          if (Violations.length > 0) throw new Error(`AWS would not take this: ${Violations.join('; ')}`);
          await probe();
        },
      };
    },
  };
};

import { type Google, INSTANCE, PROJECT, startGoogle, ZONE } from '../../test/support/google.ts';
import { holdConfiguration } from '../../test/support/held-tunnels.ts';
import type { StartSoakRig } from './rig.ts';

const FAULTS: Record<string, (google: Google) => void> = {
  'reset WebSockets': ({ wire }) => wire.reset(),
  'frozen WebSockets': ({ wire }) => wire.freeze(),
  'closed WebSockets': ({ relay }) => relay.closeSockets(4000),
  'expired token'({ relay, world }) {
    world.tokens.clear();
    relay.closeSockets(4004);
  },
  'ended sessions': ({ relay }) => relay.endSessions(),
};

/** `jumphost_iap` on the stand-in for Google Cloud. */
export const iapRig: StartSoakRig = async (target) => {
  const google = await startGoogle();
  const held = await holdConfiguration(
    `data "jumphost_iap" "target" {
      port    = ${target}
      bastion = { keepalive_interval = "1s" }
      gcp_iap { instance = "projects/${PROJECT}/zones/${ZONE}/instances/${INSTANCE}" }
    }
    output "target" { value = data.jumphost_iap.target.local_port }`,
    ['target'],
    google.keyEnv,
  );
  return {
    held,
    carriesHalfClose: false,
    link: google.wire,
    nextFault(random) {
      const [name, inject] = random.pick(Object.entries(FAULTS));
      return {
        name,
        async inject(probe) {
          inject(google);
          await probe();
          const { violations, calls } = google.world;
          if (violations.length > 0) throw new Error(`Google would not take this: ${violations.join('; ')}`);
          calls.length = 0;
        },
      };
    },
  };
};

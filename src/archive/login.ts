// Enforces channel_binding and require_auth. node-postgres answers whatever login a server asks for, so a false server
// could simply ask for the plain password, or let the client in without proving that it knows the password.
import { Client, type ClientConfig } from "pg";
import { describeSetting, settingError, type Setting, type Settings } from "./settings.js";

/** The names that require_auth knows. node-postgres cannot log in with the last three. */
const METHODS = ["password", "md5", "scram-sha-256", "none", "gss", "sspi", "oauth"];

/** Each way in which a server can have a client log in, with its name in require_auth. */
const LOGINS = {
  password: { method: "password", words: "a plain password" },
  md5: { method: "md5", words: "an MD5 hash of the password" },
  scram: { method: "scram-sha-256", words: "SCRAM without channel binding" },
  boundScram: { method: "scram-sha-256", words: "SCRAM" },
  none: { method: "none", words: "no login at all" },
};

type Login = keyof typeof LOGINS;

/** The messages on which node-postgres would send credentials, or take the connection for ready. */
const LOGIN_MESSAGES = [
  "authenticationCleartextPassword",
  "authenticationMD5Password",
  "authenticationSASL",
  "authenticationSASLContinue",
  "readyForQuery",
];

export interface LoginPolicy {
  /** Whether to use channel binding with a server that offers it. */
  bindsChannel: boolean;
  /** Gives the setting that forbids a login, if one does. */
  forbiddenBy(login: Login): Setting | undefined;
}

export function loginPolicyOf(settings: Settings): LoginPolicy {
  const binding = settings.oneOf("channel_binding", ["disable", "prefer", "require"]);
  const requireAuth = settings.get("require_auth");
  const allowed = requireAuth ? allowedMethods(requireAuth) : METHODS;
  return {
    bindsChannel: binding !== undefined && binding.value !== "disable",
    forbiddenBy(login) {
      if (binding?.value === "require" && login !== "boundScram") return binding;
      return allowed.includes(LOGINS[login].method) ? undefined : requireAuth;
    },
  };
}

/** The value lists either the methods to allow, or each with a "!" those to forbid. */
function allowedMethods(requireAuth: Setting): string[] {
  const entries = requireAuth.value.split(",");
  if (entries.every((entry) => METHODS.includes(entry))) return entries;
  if (entries.every((entry) => entry.startsWith("!") && METHODS.includes(entry.slice(1))))
    return METHODS.filter((method) => !entries.includes(`!${method}`));
  throw settingError(requireAuth, `List some of ${METHODS.join(", ")}, with a ! before all of them or before none`);
}

interface ServerMessage {
  name: string;
  mechanisms?: string[];
}

/** A client that hangs up on a server whose login the policy forbids, before it has answered that server. */
export class GuardedClient extends Client {
  private loginState: "not asked" | "in SCRAM" | "answered" = "not asked";
  private readonly loginPolicy: LoginPolicy;

  /** The pool passes its own options. The parameter is optional only because its type for a client class has none. */
  constructor(config?: ClientConfig & { loginPolicy: LoginPolicy }) {
    super(config);
    this.loginPolicy = config!.loginPolicy;
    // The connection emits "message" just before the event by which node-postgres acts on that message.
    this.connection.on("message", (message: ServerMessage) => {
      const objection = this.objectionTo(message);
      if (objection) this.connection.emit("error", new Error(objection));
    });
    // After an error, such as a wrong SCRAM signature, node-postgres would still act on the messages that follow.
    this.connection.on("error", () => {
      for (const name of LOGIN_MESSAGES) this.connection.removeAllListeners(name);
      this.connection.stream.destroy();
    });
  }

  /** Follows the login by one message, and gives the reason to hang up if there is one. */
  private objectionTo({ name, mechanisms }: ServerMessage): string | undefined {
    switch (name) {
      case "authenticationCleartextPassword":
      case "authenticationMD5Password":
        if (this.loginState === "not asked") this.loginState = "answered";
        return this.objectionToLogin(name === "authenticationMD5Password" ? "md5" : "password");
      case "authenticationSASL":
        this.loginState = "in SCRAM";
        return this.objectionToLogin(mechanisms?.includes("SCRAM-SHA-256-PLUS") ? "boundScram" : "scram");
      case "authenticationSASLFinal":
        // node-postgres checks the server's signature next, and emits an error if it is wrong.
        this.loginState = "answered";
        return undefined;
      case "authenticationOk":
      case "readyForQuery":
        if (this.loginState === "in SCRAM")
          return `The server ${this.host} ended the login before it had proved that it knows the password.`;
        return this.loginState === "not asked" ? this.objectionToLogin("none") : undefined;
      default:
        return undefined;
    }
  }

  private objectionToLogin(login: Login): string | undefined {
    const setting = this.loginPolicy.forbiddenBy(login);
    return (
      setting && `${describeSetting(setting)} refuses the server ${this.host}, which asks for ${LOGINS[login].words}.`
    );
  }
}

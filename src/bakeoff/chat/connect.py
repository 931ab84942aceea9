"""Finds a chat's model and API key, asking the user if the flags and environment lack them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bakeoff.chat.log import ModelChoice
from bakeoff.chat.ui import ChatUI, Interrupted
from bakeoff.config import PRESETS, find_key, keys_path, load_keys, select_agents, store_key
from bakeoff.core.agent import AgentSpec, Endpoint
from bakeoff.core.errors import UsageError
from bakeoff.engine.project import Project
from bakeoff.llm import ModelHub

_MAX_LISTED = 40
_BASE_URL_KEY = "BAKEOFF_API_KEY"


class Connector:
    """Turns the user's choice of model into an agent that is ready to be called."""

    def __init__(self, project: Project, hub: ModelHub, ui: ChatUI) -> None:
        self._settings = project.settings
        self._trust = project.trust
        self._hub = hub
        self._ui = ui
        self._asked: set[str] = set()

    async def connect(self, choice: ModelChoice) -> AgentSpec:
        """Return the agent for a choice, after loading its key and checking its endpoint."""
        (spec,) = select_agents(
            self._settings,
            models=[choice.model.partition(",")[0].strip() or "none"],
            reasoning=[choice.reasoning.partition(",")[0]],
            base_url=choice.base_url,
            actions=choice.actions,
        )
        spec = self._trust.prices.priced(spec)
        assert spec.endpoint
        self._hub.keys.update(load_keys([spec]) | self._hub.keys)  # a key typed earlier stays
        spec = replace(spec, endpoint=await self._with_key(spec.endpoint))
        await self._hub.preflight(spec)
        return spec

    async def pick_model(self, choice: ModelChoice) -> ModelChoice:
        """Let the user pick from the endpoint's models, after picking a provider if needed."""
        prefix = choice.model.partition("/")[0]
        if choice.base_url:
            prefix = ""
        elif not choice.model:
            prefix = await self._pick_provider() + "/"
        else:
            prefix = f"{prefix}/" if prefix in (*PRESETS, *self._settings.providers) else ""
        endpoint = (await self.connect(replace(choice, model=f"{prefix}a model"))).endpoint
        assert endpoint
        name = await self._pick("Model", await self._hub.models(endpoint) or [])
        return replace(choice, model=prefix + name)

    async def _pick_provider(self) -> str:
        ready = [*self._settings.providers]
        for name, preset in PRESETS.items():
            if os.environ.get(preset.url_variable) or any(map(find_key, preset.key_variables)):
                ready.append(name)
        names = list(dict.fromkeys(ready or PRESETS))
        while (name := await self._pick("Provider", names)) not in (*names, *PRESETS):
            self._ui.say(f'There is no provider "{name}". --base-url names any other server.')
        return name

    async def _pick(self, what: str, names: Sequence[str]) -> str:
        """Ask the user to pick one of `names`, or to type another. One name needs no question."""
        if len(names) == 1:
            return names[0]
        if not self._ui.is_terminal:
            raise UsageError("no model was named, and there is no terminal", "add --model MODEL")
        listed = {str(number): name for number, name in enumerate(names[:_MAX_LISTED], start=1)}
        for number, name in listed.items():
            self._ui.say(f"{number:>3}  {name}")
        if len(names) > len(listed):
            self._ui.say(
                f"     and {len(names) - len(listed)} more: type a part of the name, then Tab"
            )
        answer = ""
        while not answer or (answer.isdigit() and answer not in listed):
            answer = (await self._ui.ask(f"{what} (a number or a name): ", words=names)).strip()
        return listed.get(answer, answer)

    async def _with_key(self, endpoint: Endpoint) -> Endpoint:
        """Put the endpoint's key in the hub, asking for it if it is not set.

        Return the endpoint, which gains a key variable if it had none and refuses requests without
        a key.
        """
        hub, variable = self._hub, endpoint.key_env
        if variable is None and endpoint.provider is None and await hub.models(endpoint) is None:
            endpoint = replace(endpoint, key_env=(variable := _BASE_URL_KEY))
        if not variable or variable in hub.keys:
            return endpoint
        if key := find_key(variable):
            hub.keys[variable] = key
        elif self._ui.is_terminal and variable not in self._asked:
            await self._ask_key(endpoint, variable)
        return endpoint

    async def _ask_key(self, endpoint: Endpoint, variable: str) -> None:
        """Ask for a key, test it against the endpoint, and offer to store it."""
        ui, hub = self._ui, self._hub
        optional = "" if hub.lacks_key(endpoint) else ", or Enter for none"
        question = f"{endpoint.base_url}: {variable} is not set.\nAPI key (hidden{optional}): "
        if not (key := (await ui.ask(question, hidden=True)).strip()):
            self._asked.update([variable] if optional else [])
            return
        hub.keys[variable] = key
        if not (key.isascii() and key.isprintable()) or await hub.models(endpoint) is None:
            del hub.keys[variable]
            raise UsageError(f"{endpoint.base_url} refused that key", "copy the key again")
        with suppress(Interrupted):
            answer = await ui.ask(f"Only you can read {keys_path()}.\nStore it there? [y/N] ")
            if answer.strip().lower() in ("y", "yes"):
                store_key(variable, key)

"""What a label becomes on its way to the decoder, and how much of one a message quotes."""

import pickle

import pytest

from vae_dprior import ContraARAE, DPrior, InputError
from vae_dprior.cli import main
from vae_dprior.constraints.bins import Constraints
from vae_dprior.data.inputs import MOST_NAME, as_labels, name_of, names_of
from vae_dprior.data.words import as_words
from vae_dprior.decoder.prompt import Prompt
from vae_dprior.dprior.sampling import Target
from vae_dprior.dprior.transfer.rewriting import Transfer
from vae_dprior.errors import MOST_MESSAGE, shorten

HUGE = "x" * 10**6
WORDS = {
    "resetPIN": "reset pin",
    "BookAFlight": "book a flight",
    "ATMSupport": "atm support",
    "getETAForOrder": "get eta for order",
    "NoRefund": "no refund",
    "PINIsBlocked": "pin is blocked",
    "planB": "plan b",
    "top10Items": "top10 items",
    "caféFermé": "café fermé",
    "exportPDFs": "export pdfs",
    "URLsBroken": "urls broken",
    "iPhoneRepair": "iphone repair",
    "broken iPhone": "broken iphone",
    "LATE_PARCEL": "late parcel",
    **{name: name.lower() for name in ("iOS", "McDonald", "PhD", "SaaS", "IPv6", "B2B", "org:founded-by")},
}


def test_an_identifier_becomes_words():
    assert {label: as_words(label) for label in WORDS} == WORDS


def test_the_decoder_reads_a_given_name_whole_and_in_its_case(trained, monkeypatch):
    name = ("iPhone at McDonald's, " * 30)[: MOST_NAME - 4] + "LAST"
    prompts = set()
    read = Prompt.ids

    def spy(prompt, language_model, name):
        prompts.add(language_model.detokenize(ids := read(prompt, language_model, name)))
        return ids

    monkeypatch.setattr(Prompt, "ids", spy)
    assert len(trained.generate(7, 1, label_names={7: name}, candidates=4, seed=0)) == 1
    assert f'Example of "{name}":' in prompts


def test_a_name_that_leaves_the_decoder_no_room_is_refused(trained, monkeypatch):
    monkeypatch.setattr(trained.network.language_model.model.config, "max_position_embeddings", 1024)
    with pytest.raises(InputError, match="shorter name"):
        trained.generate("語" * MOST_NAME, 1)


def test_a_name_in_another_case_is_still_the_training_label(trained):
    label = trained.labels[0]
    transfer = Transfer.of(trained, Constraints(()))
    target = Target.of(trained.network, name_of(7, {7: label.upper()}), [])
    [job] = transfer.jobs(["It rained."], [target])
    assert job.origin.name != label and job.poles[0].equal(trained.network.prototypes[0])


def test_the_names_in_a_stopped_runs_key_are_those_of_the_release():
    names = names_of(["resetPIN", "CardArrival", 7], {}, {7: "Late iPhone"})
    assert names == {"resetPIN": "reset pin", "CardArrival": "card arrival", 7: "Late iPhone"}
    assert repr(names) == "{'resetPIN': 'resetpin', 'CardArrival': 'card arrival', 7: 'late iphone'}"


@pytest.mark.parametrize("kind", [DPrior, ContraARAE])
@pytest.mark.parametrize("label", ["x" * (MOST_NAME + 1), HUGE, 10**5000], ids=["just over", "huge", "number"])
def test_no_model_takes_a_huge_label(kind, label):
    with pytest.raises(InputError, match="500") as caught:
        kind("tiny").fit(["One.", "Two."], [label, "calm"], steps=1)
    assert len(str(caught.value)) < 200


def test_a_huge_name_is_refused_even_if_unused_and_so_is_a_broken_label():
    for label_names in {HUGE: "calm"}, {7: HUGE}:
        with pytest.raises(InputError, match="the most is 500"):
            names_of(["calm"], {}, label_names)
    with pytest.raises(InputError, match="broken character"):
        as_labels(["caf\udce9"])


@pytest.mark.parametrize("value", [HUGE, "it's " * 10**5, "'\"\\" * 10**5, [0] * 10**5], ids=range(4))
def test_an_error_quotes_only_a_stretch_of_a_value(trained, value):
    with pytest.raises(InputError, match="^source must be 'prior' or 'posterior', not .*[.]$") as caught:
        trained.generate("calm", source=value)
    assert len(str(caught.value)) <= (200 if isinstance(value, str) else MOST_MESSAGE)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_so_do_a_warning_and_the_command_line(trained, capsys):
    with pytest.warns(UserWarning, match="match no label asked for") as caught:
        trained.generate("calm", 0, examples={"x" * MOST_NAME: "One."})
    assert len(str(caught[0].message)) < 200
    assert main(["read", HUGE]) == 2 and len(capsys.readouterr().err) < MOST_MESSAGE + 50


def test_apostrophes_are_not_taken_for_quotes():
    message = f"The model's labels {'and so on ' * 20} aren't the texts' labels {'and so on ' * 20} or 'calm'."
    assert shorten(message) == message

"""What Python's builtins do."""

from torchlift.analysis.libraries.words import words

PURE_BUILTINS = words(
    "len int float bool str abs min max round range list tuple isinstance hasattr getattr type slice sum zip enumerate"
)
#: These may keep a reference to an argument, or to its items.
HOLDING_BUILTINS = words("list tuple set dict zip enumerate reversed iter map filter setattr sorted next")
#: These give a number or a truth value that says nothing of a tensor's graph.
NUMBER_BUILTINS = words("len bool range isinstance type any all")
#: The methods that put their argument into a container.
ADDING_METHODS = words("append extend insert appendleft")

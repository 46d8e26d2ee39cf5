"""Where Python 3 keeps what the standard library had under other names."""

from __future__ import annotations

MODULES = {
    "cPickle": "pickle",
    "ConfigParser": "configparser",
    "Queue": "queue",
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "SocketServer": "socketserver",
    "Tkinter": "tkinter",
    "StringIO": "io",
    "cStringIO": "io",
    "commands": "subprocess",
    "thread": "_thread",
    "httplib": "http.client",
    "cookielib": "http.cookiejar",
    "BaseHTTPServer": "http.server",
    "SimpleHTTPServer": "http.server",
    "HTMLParser": "html.parser",
    "htmlentitydefs": "html.entities",
    "urlparse": "urllib.parse",
    "urllib2": "urllib.request",
    "xmlrpclib": "xmlrpc.client",
}


def _moved(old: str, new: str, names: str) -> dict[str, str]:
    return {f"{old}.{name}": f"{new}.{name}" for name in names.split()}


#: A new name without a dot is a builtin.
MEMBERS = {
    "itertools.izip": "zip",
    "itertools.imap": "map",
    "itertools.ifilter": "filter",
    "itertools.izip_longest": "itertools.zip_longest",
    "itertools.ifilterfalse": "itertools.filterfalse",
    "sets.Set": "set",
    "sets.ImmutableSet": "frozenset",
    "sys.maxint": "sys.maxsize",
    "os.getcwdu": "os.getcwd",
    "string.letters": "string.ascii_letters",
    "string.lowercase": "string.ascii_lowercase",
    "string.uppercase": "string.ascii_uppercase",
    "string.atoi": "int",
    "string.atof": "float",
    "types.StringType": "str",
    "types.ListType": "list",
    "types.DictType": "dict",
    "types.TupleType": "tuple",
    "types.IntType": "int",
    "types.FloatType": "float",
    **_moved("urllib", "urllib.request", "urlopen urlretrieve urlcleanup pathname2url url2pathname"),
    **_moved("urllib", "urllib.parse", "quote quote_plus unquote unquote_plus urlencode"),
    **_moved("urllib2", "urllib.error", "URLError HTTPError"),
    **_moved("urllib2", "urllib.parse", "quote unquote"),
}

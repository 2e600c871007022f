# The library is opened at the first call, not in `__init__`, so that packages which depend on Sorus can
# be precompiled where it is missing.

const LIBRARY_NAME = "libsorus.so"
const LIBRARIES = Cache{String,Ptr{Cvoid}}()

library() = cached(open_library, LIBRARIES, LIBRARY_NAME)

function open_library(default::String)::Ptr{Cvoid}
    chosen = get(ENV, "SORUS_LIBRARY", "")
    path = isempty(chosen) ? default : abspath(chosen)
    handle, check_abi = try
        # Julia's default, RTLD_DEEPBIND, would hide a preloaded allocator or sanitizer from the library.
        opened = Libdl.dlopen(path, Libdl.RTLD_NOW | Libdl.RTLD_LOCAL)
        opened, Libdl.dlsym(opened, :sorus_check_abi)
    catch failure
        failure isa ErrorException || rethrow()
        throw(Error(:plugin, how_to_install(chosen, failure.msg)))
    end
    checked() do error
        @ccall $check_abi(ABI.SORUS_ABI_MAJOR::Int32, ABI.SORUS_ABI_MINOR::Int32, error::Ptr{Cvoid})::Cint
    end
    return handle
end

function how_to_install(chosen::String, reason::String)::String
    problem = isempty(chosen) ? "$LIBRARY_NAME is not on the loader's path, and SORUS_LIBRARY is not set" :
              "SORUS_LIBRARY is \"$chosen\", which is not a usable $LIBRARY_NAME"
    return """
        $problem.
        Install the library from a checkout of Sorus, and set SORUS_LIBRARY to its file:
          meson setup build/release --prefix=PREFIX && meson install -C build/release
          export SORUS_LIBRARY=PREFIX/lib/$LIBRARY_NAME
        or
          pip install .
          package=\$(python -c "import sorus; print(*sorus.__path__)")
          export SORUS_LIBRARY=\$package/../.sorus.mesonpy.libs/$LIBRARY_NAME
        The loader said: $reason"""
end

"A function of the library, looked up at its first use."
mutable struct EntryPoint
    const name::Symbol
    @atomic address::Ptr{Cvoid}
end

@inline function resolve(entry::EntryPoint)::Ptr{Cvoid}
    known = @atomic :acquire entry.address
    return known == C_NULL ? look_up!(entry) : known
end

@noinline look_up!(entry::EntryPoint) = @atomic :release entry.address = Libdl.dlsym(library(), entry.name)

"""
    @libsorus name(argument::Type, ...)::Result

`@ccall` into the library. From Julia 1.12, other threads can collect garbage while it computes or waits.
"""
macro libsorus(signature::Expr)
    call, result = signature.args
    name, arguments... = call.args
    address = gensym(name)
    indirect = :($(Expr(:$, address))($(arguments...))::$result)
    settings = VERSION >= v"1.12" ? [:(gc_safe = true)] : []
    return esc(quote
        $address = $resolve($(EntryPoint(name, C_NULL)))
        $(Expr(:macrocall, Symbol("@ccall"), __source__, settings..., indirect))
    end)
end

"Call `body` with an error record of its own, and throw that if `body` returns a code other than OK."
@inline function checked(body::F)::Nothing where {F}
    with_stack(ABI.SorusError) do error
        body(error) == ABI.SORUS_OK || throw(Error(error))
    end
    return nothing
end

"""
    @checked name(argument::Type, ...)

Call a function of the library that can fail. Its last argument, the error record, is left out.
"""
macro checked(call::Expr)
    name, arguments... = call.args
    error = gensym(:error)
    return esc(:($checked($error -> @libsorus $name($(arguments...), $error::Ptr{Cvoid})::Cint)))
end

"""
    Sorus.version() -> VersionNumber

The release of the library that is in use.
"""
version()::VersionNumber = VersionNumber(unsafe_string(@libsorus sorus_version()::Cstring))

"""
    Sorus.library_path() -> String

The file of the library that is in use.
"""
library_path()::String = Libdl.dlpath(library())

"""
    Sorus.num_threads() -> Int

How many threads a call on the CPU may use. They are the library's own, whatever `julia --threads` says.
"""
num_threads()::Int = @libsorus sorus_num_threads()::Int32

"""
    Sorus.set_num_threads(count)

Set [`Sorus.num_threads`](@ref) for the process. It starts as `SORUS_NUM_THREADS`, or else the usable cores.
"""
set_num_threads(count::Integer)::Nothing = @checked sorus_set_num_threads(clamp(count, Int32)::Int32)

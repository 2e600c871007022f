"""
    Sorus.Error <: Exception

What every failed call throws.

- `code`: `:value` (a wrong shape, layout, device or option), `:type` (a wrong element or array type, or a
  missing argument), `:index` (a bad index inside an array), `:memory`, `:device`, `:plugin` (no such
  operation, or a library or plugin that cannot be used), `:structure` (compressed indices that break a rule)
  or `:internal`.
- `message`: the operation, the argument, what was expected and what was found.
- `position`: for `:index`, where the bad index is, as Julia indexes that array; for `:structure`, its place
  within its batch. Otherwise empty.
- `rule`, `batch`, `row`: for `:structure`, see [`Sorus.Sparse.validate`](@ref). Otherwise `nothing`.
"""
struct Error <: Exception
    code::Symbol
    message::String
    position::Vector{Int}
    rule::Union{Symbol,Nothing}
    batch::Union{Int,Nothing}
    row::Union{Int,Nothing}
end

Error(code::Symbol, message::AbstractString, position::Vector{Int}=Int[]) =
    Error(code, message, position, nothing, nothing, nothing)

const RULES = (:start, :end, :step, :range, :order)

const ERROR_CODES = Dict(
    ABI.SORUS_ERROR_VALUE => :value,
    ABI.SORUS_ERROR_TYPE => :type,
    ABI.SORUS_ERROR_INDEX => :index,
    ABI.SORUS_ERROR_MEMORY => :memory,
    ABI.SORUS_ERROR_DEVICE => :device,
    ABI.SORUS_ERROR_PLUGIN => :plugin,
    ABI.SORUS_ERROR_INTERNAL => :internal,
    ABI.SORUS_ERROR_STRUCTURE => :structure,
)

@noinline function Error(error::Ptr{ABI.SorusError})
    code = get(ERROR_CODES, unsafe_load(field(error, :code)), :internal)
    position = load_each(element(field(error, :position)), unsafe_load(field(error, :position_axes)))
    message = unsafe_string(element(field(error, :message)))
    code === :structure || return Error(code, message, position)
    rule, batch, row, place = position
    return Error(code, message, [place], RULES[rule+1], batch, row)
end

Base.showerror(io::IO, error::Error) = print(io, "Sorus.Error: ", error.message)

"What an error that the package itself finds is about."
struct Subject
    operation::Symbol
    argument::Symbol
end

@noinline function refuse(code::Symbol, subject::Subject, expected::String, found::String)
    throw(Error(code, "$(subject.operation): $(subject.argument): expected $expected, found $found"))
end

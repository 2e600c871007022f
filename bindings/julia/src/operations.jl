"An input or output, as its plugin declares it."
struct Argument
    name::Symbol
    optional::Bool
    in_place::Bool
end

Argument(declared::ABI.SorusArgument) =
    Argument(c_symbol(declared.name), declared.flags & ABI.SORUS_OPTIONAL != 0, declared.in_place != 0)

"An option, as its plugin declares it."
struct Option
    name::Symbol
    kind::Int32
    choices::Vector{Symbol}
    default::Union{Bool,Int64,Float64,Symbol,Vector{Int64}}
end

function Option(declared::ABI.SorusOption)
    kind, value = declared.kind, declared.default_value
    choices = map(c_symbol, load_each(declared.choices, declared.choice_count))
    default = kind == ABI.SORUS_OPTION_BOOL ? value.integer != 0 :
              kind == ABI.SORUS_OPTION_REAL ? value.real :
              kind == ABI.SORUS_OPTION_CHOICE ? choices[value.integer+1] :
              kind == ABI.SORUS_OPTION_INTS ? load_each(value.list, value.integer) : value.integer
    return Option(c_symbol(declared.name), kind, choices, default)
end

"What [`Sorus.operation`](@ref) returns. It is mutable only so that calls pass it by reference."
mutable struct Operation
    const name::Symbol
    const summary::String
    const inputs::Vector{Argument}
    const outputs::Vector{Argument}
    const options::Vector{Option}
    const handle::Ptr{ABI.SorusOperation}
end

function Operation(handle::Ptr{ABI.SorusOperation})
    declared = unsafe_load(handle)
    return Operation(c_symbol(declared.name), something(c_string(declared.summary), ""),
                     map(Argument, load_each(declared.inputs, declared.input_count)),
                     map(Argument, load_each(declared.outputs, declared.output_count)),
                     map(Option, load_each(declared.options, declared.option_count)), handle)
end

c_symbol(text::Cstring) = Symbol(unsafe_string(text))
c_string(text::Cstring) = text == C_NULL ? nothing : unsafe_string(text)

names_of(declared::Vector{<:Union{Argument,Option}}) = [entry.name for entry in declared]

output_subject(operation::Operation, index::Int) = Subject(operation.name, operation.outputs[index].name)

function Base.show(io::IO, operation::Operation)
    listed(arguments) = join((a.optional ? "[$(a.name)]" : a.name for a in arguments), ", ")
    options = join(("$(option.name)=$(repr(option.default))" for option in operation.options), ", ")
    print(io, operation.name, "(", listed(operation.inputs), isempty(options) ? "" : "; ", options, ") -> ",
          listed(operation.outputs))
end

const OPERATIONS = Cache{Symbol,Operation}()

"""
    Sorus.operation(name)

The declaration of an operation such as `"tree.forward"`: its `name` and `summary`, its `inputs` and
`outputs` (each with `name` and `optional`), and its `options` (each with `name`, `default` and `choices`).
"""
operation(name::Symbol)::Operation = cached(find_operation, OPERATIONS, name)
operation(name::AbstractString)::Operation = operation(Symbol(without_nul(name, :operation, :name)))

function find_operation(name::Symbol)::Operation
    handle = Ref{Ptr{ABI.SorusOperation}}()
    @checked sorus_find(name::Cstring, handle::Ref{Ptr{ABI.SorusOperation}})
    return Operation(handle[])
end

function without_nul(text::AbstractString, caller::Symbol, argument::Symbol)::String
    '\0' in text && refuse(:value, Subject(caller, argument), "text with no NUL", repr(text))
    return text
end

"What `entry_at(0)`, `entry_at(1)`, ... return before the first NULL."
listing(entry_at::Function) = Iterators.takewhile(!=(C_NULL), Iterators.map(entry_at, Iterators.countfrom(0)))

"""
    Sorus.operations()

The operations of all loaded plugins, each as [`Sorus.operation`](@ref) gives it.
"""
function operations()::Vector{Operation}
    handles = listing(index -> @libsorus sorus_operation_at(index::Int32)::Ptr{ABI.SorusOperation})
    return [operation(c_symbol(unsafe_load(handle).name)) for handle in handles]
end

"""
    Sorus.plugins() -> Vector{(; name, path, failure)}

The plugins that the library found. `failure` is why one did not load, or `nothing` if it did.
"""
function plugins()
    found = listing(index -> @libsorus sorus_plugin_at(index::Int32)::Ptr{ABI.SorusPluginInfo})
    return [(name=c_string(plugin.name), path=c_string(plugin.path), failure=c_string(plugin.failure))
            for plugin in Iterators.map(unsafe_load, found)]
end

"""
    Sorus.load_plugin(path)

Load the plugin at `path`, so that [`Sorus.call`](@ref) reaches its operations. Those beside the library
and in the folders of `SORUS_PLUGIN_PATH` are loaded without this.
"""
function load_plugin(path::AbstractString)::Nothing
    file = without_nul(path, :load_plugin, :path)
    @checked sorus_load_plugin(file::Cstring)
end

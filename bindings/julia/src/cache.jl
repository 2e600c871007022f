"""
A table that every call reads and few write. Readers take no lock: a writer publishes a new `Dict`.
Writers spin rather than yield, because they may be inside a callback from the library.
"""
mutable struct Cache{K,V}
    @atomic entries::Dict{K,V}
    const writing::Threads.SpinLock

    Cache{K,V}() where {K,V} = new{K,V}(Dict{K,V}(), Threads.SpinLock())
end

"The present entries, which must not be changed."
snapshot(cache::Cache) = @atomic :acquire cache.entries

"The entry for `key`. `make(key)` gives it the first time, and must not yield."
@inline function cached(make::F, cache::Cache{K,V}, key::K)::V where {F,K,V}
    found = get(snapshot(cache), key, nothing)
    return found === nothing ? add_entry!(make, cache, key) : found
end

@noinline function add_entry!(make::F, cache::Cache{K,V}, key::K)::V where {F,K,V}
    Base.@lock cache.writing begin
        entries = copy(snapshot(cache))
        value = get!(() -> make(key), entries, key)
        @atomic :release cache.entries = entries
        return value
    end
end
